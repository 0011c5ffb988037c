// {split} in the output: each split has shards of its own, and a video is listed once for each split that it has rows in.
import { dirname } from 'node:path';
import { listSome, RefusedError } from '../../io/errors.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { locate } from '../../io/locations/index.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { checkArchiveOutput, checkSplitOutput, type Output } from '../../tar/output/names.js';
import { SHARDS_PER_SPLIT } from '../../tar/output/writer.js';
import { type VideoLine, VIDEOS_AT_ONCE } from './listing.js';
import { addText } from './sorting.js';

const SORT_BYTES = 48 << 20;
/** Each item of a plan holds the outputs of all. */
export const MAX_SPLITS = 100;

export const hasSplits = (output: string): boolean => /(?<!\$)\{split\}/.test(output);

/** Throws for a bad row. */
export function checkSplitName(split: string | undefined): void {
  if (!split) throw new Error('it has no split');
  if (!/^\w[\w-]{0,99}$/.test(split))
    throw new Error(`its split ${JSON.stringify(split)} is no plain name of letters, digits, _ and -`);
}

/** The output before its splits are known. `isPattern` says whether each will have numbered shards. */
export function checkOutputOfSplits(given: string, index: boolean | undefined): Output {
  const output = checkSplitOutput(given, ['train', 'val']);
  const [first, second] = output.splits!;
  if (index && locate(first.name).isPlace() && dirname(first.name) === dirname(second.name))
    throw new RefusedError("--index needs a folder for each split, as in -o 'out/{split}/%06d.tar'");
  return { ...output, isPattern: first.isPattern, splits: [] };
}

/** A split's place is a part of its shards' numbers, so new ones come last, and none ever leaves. */
export function addSplits(output: Output, given: string, names: readonly string[]): Output {
  const { name, splits } = output;
  // The output's own name has lost the slashes after {split}, and `given` may count from another folder.
  const tail = given.slice(given.indexOf('{split}'));
  const pattern = locate(name).isPlace() ? name.slice(0, name.indexOf('{split}')) + tail : name;
  const added = [...new Set(names)]
    .filter((split) => !splits!.some((own) => own.split === split))
    .map((split) => ({ ...checkArchiveOutput(pattern.replaceAll('{split}', split)), split }));
  return { ...output, splits: [...splits!, ...added] };
}

export const firstShardOf = ({ splits }: Output, split: string | undefined): number =>
  (splits?.findIndex((own) => own.split === split) ?? 0) * SHARDS_PER_SPLIT;

/** Gives the videos of one split after another's. */
export async function* bySplit(blocks: AsyncIterable<VideoLine[]>, temp: TempFolder): AsyncGenerator<VideoLine[]> {
  const sorter = new RecordSorter(SORT_BYTES, temp.newFile);
  for await (const lines of blocks)
    for (const { text, clips, split, isMember } of lines) {
      const spilling = addText(sorter, split!, clips, `${split} ${Number(isMember)} ${text}`);
      if (spilling) await spilling;
    }
  const lines: VideoLine[] = [];
  for (const record of await sorter.sorted()) {
    const stored = record.text();
    const at = stored.indexOf(' ');
    const line = {
      text: stored.slice(at + 3),
      clips: record.tag,
      split: stored.slice(0, at),
      isMember: stored[at + 1] === '1',
    };
    if (lines.push(line) === VIDEOS_AT_ONCE) yield lines.splice(0);
  }
  yield lines;
}

/** One run for each split's manifest looks like a way to fill one output, but each would remove what the last one made. */
export function refuseLostSplits(
  before: { splits: ReadonlySet<string>; manifests: readonly string[] },
  now: { splits: readonly string[]; manifests: readonly string[] },
): void {
  const lost = [...before.splits].filter((split) => !now.splits.includes(split));
  if (lost.length > 0 && before.manifests.some((name) => !now.manifests.includes(name)))
    throw new RefusedError(
      `these splits were made from another manifest, and would be removed:${listSome(lost)}\n` +
        'Name every manifest in one command, each with its own --manifest, or use --overwrite to make everything anew.',
    );
}
