// One stretch of sound as a WAV file. It starts as silence, and decoded pieces are written where their times say.
import { closeSync, ftruncateSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { badInput } from '../../io/faults.js';
import { withFile } from '../../io/fs/files.js';
import type { PcmShape } from './track.js';
import type { Stretch } from './types.js';

export const WAV_HEADER_BYTES = 44;
/** A piece that is stamped this near the end of the one before follows it. Timestamps are rounded, and some jitter. */
const MAX_DRIFT_SECONDS = 0.012;
/** Damage this long before a stretch is still heard in it, or was reported early by a decoder on another thread. */
const NEAR_SECONDS = 0.25;
/** Sound that was cut out of a stream starts with a part of a packet. */
const FORGIVEN_AT_START = 2;

/** Plain PCM for any number of channels, since Python's `wave` reads nothing else before 3.12. */
function wavHeader({ rate, channels }: PcmShape, bytes: number): Buffer {
  const header = Buffer.from('RIFF....WAVEfmt \x10\0\0\0\x01\0............\x10\0data....', 'latin1');
  header.writeUInt32LE(Math.min(bytes + WAV_HEADER_BYTES - 8, 2 ** 32 - 1), 4);
  header.writeUInt16LE(channels, 22);
  header.writeUInt32LE(rate, 24);
  header.writeUInt32LE(rate * channels * 2, 28);
  header.writeUInt16LE(channels * 2, 32);
  header.writeUInt32LE(Math.min(bytes, 2 ** 32 - 1), 40);
  return header;
}

export const samplesIn = ({ seconds }: Stretch, rate: number): number => Math.max(1, Math.round(seconds * rate));

export function refuseLongWav(stretch: Stretch, { rate, channels }: PcmShape): void {
  if (samplesIn(stretch, rate) * channels * 2 + WAV_HEADER_BYTES >= 2 ** 32)
    throw badInput("a clip's sound is over the 4 GiB that a WAV file holds; use --audio flac");
}

export class Recording {
  readonly start: number;
  readonly end: number;
  readonly samples: number;
  readonly bytes: number;
  /** The first sign that sound in the stretch is lost or wrong. */
  damage: string | undefined;
  /** The time of the first packet that was read for it, which shows where a seek has landed. */
  readFrom = Infinity;
  isFull = false;
  /** How many of its samples come from the source. */
  private readonly heard: number;
  private hasPieces = false;
  private fd: number | undefined;
  /** The sample after the last that was placed. */
  private next: number | undefined;
  /** What went wrong since the last piece. */
  private complaints: string[] = [];

  constructor(
    stretch: Stretch,
    private readonly shape: PcmShape,
    readonly path: string,
  ) {
    this.start = stretch.start;
    this.samples = samplesIn(stretch, shape.rate);
    this.heard = samplesIn({ ...stretch, seconds: stretch.heardSeconds ?? stretch.seconds }, shape.rate);
    this.end = this.start + this.heard / shape.rate;
    this.bytes = WAV_HEADER_BYTES + this.samples * shape.channels * 2;
    this.reset();
  }

  /** Forgets all that it was given. */
  reset(): void {
    this.close();
    Object.assign(this, { damage: undefined, readFrom: Infinity, isFull: false });
    Object.assign(this, { hasPieces: false, next: undefined, complaints: [] });
    const silence = (fd: number): void => {
      writeFileSync(fd, wavHeader(this.shape, this.bytes - WAV_HEADER_BYTES));
      ftruncateSync(fd, this.bytes);
    };
    withFile(this.path, silence, 'w');
  }

  /** Takes the next piece that the decoder gave. */
  take(seconds: number, pcm: Buffer): void {
    if (this.isFull) return;
    const { rate, channels } = this.shape;
    const width = channels * 2;
    const count = pcm.length / width;
    if (!this.hasPieces) this.complaints.splice(0, FORGIVEN_AT_START);
    this.hasPieces = true;
    this.readFrom = Math.min(this.readFrom, seconds);
    if (seconds > this.start - NEAR_SECONDS) this.damage ??= this.complaints[0];
    this.complaints.length = 0;
    const stated = Math.round((seconds - this.start) * rate);
    if (this.next === undefined && stated + count <= 0) return;
    const at = Math.abs(stated - (this.next ?? NaN)) <= MAX_DRIFT_SECONDS * rate ? this.next! : stated;
    const from = Math.max(at, this.next ?? 0);
    const to = Math.min(at + count, this.heard);
    for (let byte = from * width; byte < to * width;) {
      this.fd ??= openSync(this.path, 'r+');
      byte += writeSync(this.fd, pcm, byte - at * width, to * width - byte, WAV_HEADER_BYTES + byte);
    }
    this.next = Math.max(at + count, this.next ?? 0);
    this.isFull = this.next >= this.heard;
    if (this.isFull) this.close();
  }

  /** The decoder failed between the last piece and the next. */
  complain(cause: string): void {
    if (!this.isFull && this.complaints.length <= FORGIVEN_AT_START) this.complaints.push(cause);
  }

  /** No more pieces come. */
  finish(): void {
    // One failure after the last piece is the part of a packet that a recording of a stream ends with.
    const isCutOff = this.complaints.length === 1 && this.hasPieces;
    if (!isCutOff) this.damage ??= this.complaints[0];
    this.close();
  }

  close(): void {
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
  }
}
