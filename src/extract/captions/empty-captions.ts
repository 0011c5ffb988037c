// If any video has a caption, every sample gets `txt`: loaders take their columns from the first samples.
import { RefusedError } from '../../io/errors.js';
import { sumOf } from '../../io/lists.js';
import type { Extracted } from '../outputs/samples.js';
import type { TextSums } from '../report.js';
import { isStream, type Video } from '../sources/video.js';

/** How much of a stream's output waits for its first caption. */
const MAX_WAITING_VIDEOS = 100;
const MAX_WAITING_BYTES = 256 << 20;

const STREAM_ADVICE = 'store the archives as files, or give every video a .txt, even an empty one';

const hasCaption = ({ sidecars }: Video): boolean => sidecars?.txt !== undefined;

/** Marks the videos of all these groups that get an empty caption. The mark is a part of a shard's version. */
export function markUncaptioned(groups: readonly Video[][]): void {
  const isNeeded = groups.some((videos) => videos.some(hasCaption));
  for (const videos of groups)
    for (const [i, video] of videos.entries()) {
      // A gone stream's shard cannot be written again.
      if (isStream(video) && video.isGone) continue;
      const getsEmptyCaption = (isNeeded && !hasCaption(video)) || undefined;
      if (video.getsEmptyCaption !== getsEmptyCaption) videos[i] = { ...video, getsEmptyCaption };
    }
}

/** Streams that fill shards of their own cannot know of each other's captions, so only the sums show this. */
export function findMixedCaptions(sums: TextSums | undefined): string | undefined {
  if (!sums?.withText || !sums.withoutText) return undefined;
  return `${sums.withText} samples have a caption, and ${sums.withoutText} have no txt at all; ${STREAM_ADVICE}`;
}

const marked = (one: Extracted): Extracted => ({ ...one, video: { ...one.video, getsEmptyCaption: true } });

/** The same for videos with streams among them, whose captions are known only as they come. */
export async function* markStreamed(
  all: AsyncIterable<Extracted>,
  inputs: readonly Video[],
): AsyncGenerator<Extracted> {
  let isNeeded = inputs.some((video) => hasCaption(video) || video.getsEmptyCaption);
  let waiting: Extracted[] | undefined = [];
  let bytes = 0;
  for await (const one of all) {
    if (!isNeeded && hasCaption(one.video)) {
      if (!waiting)
        throw new RefusedError(
          `${one.video.source} has the stream's first caption, and samples have been written without one; ${STREAM_ADVICE}`,
        );
      isNeeded = true;
      yield* waiting.splice(0).map(marked);
    }
    if (isNeeded) yield marked(one);
    else if (!waiting) yield one;
    else {
      bytes += sumOf(one.outcome?.sizes ?? [], (size) => size);
      if (waiting.push(one) < MAX_WAITING_VIDEOS && bytes < MAX_WAITING_BYTES) continue;
      yield* waiting;
      waiting = undefined;
    }
  }
  yield* waiting ?? [];
}
