export class LossFinder {
  loss: string | undefined;
  constructor(_codec: string, _config?: Buffer | null) {}
  read(_packet: Uint8Array, _isHidden = false): void {}
}
