// The whole pieces of work that a crew does. Each takes and gives plain data, and so runs on any thread.
import { setMaxListeners } from 'node:events';
import type { Control } from '../../io/control.js';

/** An errand's line to whoever sent it. */
export interface Line<News = never> extends Pick<Control, 'signal' | 'onNotice'> {
  tell(news: News): void;
}

export interface TwoWayLine<News> extends Line<News> {
  /** Waits for the answer. Only one question may be open. */
  ask(news: News): Promise<unknown>;
}

const ERRANDS = {
  measurePart: async () => (await import('../folder-parts.js')).measurePart,
  packPart: async () => (await import('../folder-parts.js')).packPart,
  summarize: async () => (await import('../inspect/shard.js')).summarizeErrand,
  measure: async () => (await import('../inspect/shard.js')).measureErrand,
  check: async () => (await import('../inspect/shard.js')).checkErrand,
  listForDali: async () => (await import('../inspect/dali.js')).listForDali,
  listForEnergon: async () => (await import('../energon/offsets.js')).listForEnergon,
  findRepeats: async () => (await import('../inspect/shared-keys.js')).findRepeats,
  scatter: async () => (await import('../cat/scatter.js')).scatter,
  scatterInOrder: async () => (await import('../cat/scatter.js')).scatterInOrder,
  settle: async () => (await import('../cat/settle.js')).settle,
  writeStretch: async () => (await import('../cat/write.js')).writeStretch,
  upload: async () => (await import('../output/upload.js')).upload,
};

export type ErrandName = keyof typeof ERRANDS;
type Errand<Name extends ErrandName> = Awaited<ReturnType<(typeof ERRANDS)[Name]>>;
export type Given<Name extends ErrandName> = Parameters<Errand<Name>>[0];
export type NewsOf<Name extends ErrandName> = Parameters<Errand<Name>>[1] extends Line<infer News> ? News : never;
export type Outcome<Name extends ErrandName> = Awaited<ReturnType<Errand<Name>>>;

/** On the sender's own thread, `ask` is `tell`. */
export async function runErrand(
  name: ErrandName,
  given: unknown,
  line: Line<unknown> & Partial<TwoWayLine<unknown>>,
): Promise<unknown> {
  if (line.signal) setMaxListeners(0, line.signal); // every piece that is in the stages listens
  return (await ERRANDS[name]())(given as never, { ask: (news: unknown) => Promise.resolve(line.tell(news)), ...line });
}
