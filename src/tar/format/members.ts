// The members of a tar archive that can be read only from front to back.
import type { ByteSource } from '../../io/bytes/chunks.js';
import { type Entry, Scanner } from './scanner.js';

/** A member's `data` is valid until the next event is asked for. */
export type MemberEvent = { begins: Pick<Entry, 'type' | 'name' | 'link' | 'size'> } | { data: Buffer } | 'ends';

/** Throws unless the archive is whole. `wantsData` is asked about each member. */
export async function* memberEvents(
  source: ByteSource,
  allowUnterminated: boolean,
  wantsData: (entry: Entry) => boolean,
): AsyncGenerator<MemberEvent> {
  const events: MemberEvent[] = [];
  let left = 0;
  const scanner = new Scanner(
    {
      begin(entry): boolean {
        const { type, name, link, size } = entry;
        events.push({ begins: { type, name, link, size } });
        left = size;
        return wantsData(entry);
      },
      data(chunk, from, to): void {
        const data = chunk.subarray(from, Math.min(to, from + left)); // less the padding
        left -= data.length;
        events.push({ data });
      },
      end: () => void events.push('ends'),
      endArchive: () => undefined,
    },
    allowUnterminated,
  );
  for (let chunk; (chunk = await source.read());) {
    try {
      scanner.push(chunk);
    } finally {
      yield* events.splice(0);
    }
  }
  scanner.finish();
}
