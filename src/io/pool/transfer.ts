import { move, transferableSymbol, valueSymbol } from 'piscina';

/** For a thread's result. It arrives as it is, and the buffers in the list change owner. */
export const transferred = <T extends object>(value: T, list: ArrayBuffer[]): T =>
  move({ [transferableSymbol]: list, [valueSymbol]: value }) as unknown as T;
