// Tells the frames that a job wrote from the files that users keep beside them, such as labels and masks.
import { join } from 'node:path';
import { statIfExists } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import { below, placeAt } from '../../io/locations/index.js';
import type { Job } from '../../job/types.js';
import type { ExtractSettings } from '../settings.js';
import type { VideoOutcome } from '../workers/service.js';
import { frameName } from './frame-folder.js';

export const framesOf = ({ frames }: VideoOutcome, { plan }: Job<ExtractSettings>): string[] =>
  frames.map((frame) => frameName(frame, plan.settings.format));

/** For a folder with no record. An image of another format may be a mask. `N.tmp.jpg` is what SAM 2's script leaves. */
export const looksLikeFrame = (name: string, { plan }: Job<ExtractSettings>): boolean =>
  /^\d+\.(?:tmp\.)?(\w+)$/.exec(name)?.[1] === plan.settings.format;

export async function hasFrames(job: Job<ExtractSettings>, id: string, result: VideoOutcome): Promise<boolean> {
  const place = placeAt(below(job.plan.output, id));
  const wanted = framesOf(result, job);
  if (place.sizes) {
    const sizes = await place.sizes();
    return sumOf(wanted, (name) => sizes.get(name) ?? NaN) === result.bytes;
  }
  const names = new Set(await place.children());
  return wanted.every((name) => names.has(name));
}

/**
 * Throws if someone has edited the frames since `writtenAt`, so that they are not replaced. A copy has new times and the
 * old sizes. An empty file is no one's work.
 */
export async function refuseEditedFrames(
  job: Job<ExtractSettings>,
  id: string,
  result: VideoOutcome,
  writtenAt: number,
): Promise<void> {
  const place = placeAt(below(job.plan.output, id));
  const sizes = await place.sizes?.();
  const files = framesOf(result, job).map((name) =>
    sizes ? { size: sizes.get(name), mtimeMs: 0 } : statIfExists(join(place.name, name)),
  );
  const canSum = !result.adopted && files.every((file) => file?.size);
  const newer = files.filter((file) => file?.size && file.mtimeMs > writtenAt + 1).length;
  const isCopy = newer > 1 && newer === files.filter((file) => file?.size).length;
  if (canSum ? sumOf(files, (file) => file!.size!) !== result.bytes : newer > 0 && !isCopy)
    throw new Error(
      `frames in ${place.label} have been changed since this job wrote them; move them away, or use --overwrite`,
    );
}
