// Writes a group of videos to its shard. Those that an older shard holds are copied, and only the others are decoded.
import { randomUUID } from 'node:crypto';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { FaultError, faultOf } from '../../io/faults.js';
import type { Item } from '../../job/types.js';
import { shardVersion } from '../../tar/output/store.js';
import { readAnnotation } from '../captions/sidecars.js';
import type { ItemResult } from '../report.js';
import { productOf } from '../settings.js';
import { identityOf, isGone, isStream, isUnversioned, rangeOf, type Video } from '../sources/video.js';
import { type Held, heldOf, type OldShard, ShardContents, versionLetters } from './contents.js';
import { refuseUncopyable, type ShardData } from './earlier.js';
import { type ShardWork, storeShard } from './one-shard.js';
import { divideClips, joinParts } from './partial-copy.js';
import { Recovered } from './recovery.js';
import { type Extracted, extractInOrder, type Gathering } from './samples.js';

/** A manifest's link that has no version is taken to be unchanged, since there may be millions. */
const isSameVideo = (video: Video, held: Held): boolean =>
  held.version === versionLetters(video) && (video.identity !== undefined || !isUnversioned(video));

function isUnchanged(video: Video, held: Held): boolean {
  if (!isSameVideo(video, held)) return false;
  if (!video.clips) return true;
  const ranges = new Set(held.clips?.map(([, range]) => range));
  return video.clips.every((clip) => ranges.has(rangeOf(clip)));
}

/** What old shards have of the videos. */
interface Found {
  copies: Map<Video, Extracted>;
  /** For those of which only some clips can be copied: those, and the video with the rest. */
  parts: Map<Video, [old: Extracted, fresh: Video]>;
  /** All that have samples there. */
  known: Set<Video>;
}

async function copyFrom(
  old: OldShard,
  videos: readonly Video[],
  { copies, parts, known }: Found,
  work: ShardWork,
): Promise<void> {
  const byIdentity = new Map(old.videos.map((held) => [held.identity, held]));
  const own = videos.filter((video) => !copies.has(video) && !isStream(video) && byIdentity.has(identityOf(video)));
  const looks = await mapLimited(own, FILE_CONCURRENCY, async (video) => {
    const held = byIdentity.get(identityOf(video))!;
    // A listed clip needs nothing more of its video, so that is not asked for.
    const isSettled = video.clips !== undefined && !video.isGone && old.name !== undefined && isUnchanged(video, held);
    return { video, held, isLost: !isSettled && (await isGone(video)) };
  });
  const wanted = looks.filter(({ video, held, isLost }) => isLost || isSameVideo(video, held));
  const { name, label } = old;
  const helds = wanted.map(({ held }) => held);
  const taken =
    name === undefined || helds.length === 0
      ? []
      : await work.writers.recover({ name, label, wanted: helds, folder: work.temp.newFile() });
  const recovered = new Map(taken.map((own, i) => [helds[i], new Recovered(helds[i], own, work.settings)]));
  const lost: string[] = [];
  for (const { video, held } of looks) if (!held.isEmpty) known.add(video);
  for (const { video, held, isLost } of wanted) {
    if (!isLost && !isUnchanged(video, held)) {
      const [some, rest] = divideClips(video, held);
      const part = some.clips!.length > 0 ? recovered.get(held)?.asExtracted(some, false) : undefined;
      if (part) parts.set(video, [part, rest]);
      continue;
    }
    const copy = recovered.get(held)?.asExtracted(video, isLost);
    if (copy) copies.set(video, copy);
    else if (isLost && !held.isEmpty && !recovered.has(held)) lost.push(video.source);
  }
  if (lost.length > 0) throw refuseUncopyable(lost, old);
}

async function* inOrder(
  videos: readonly Video[],
  { copies, parts, known }: Found,
  work: ShardWork,
): AsyncGenerator<Extracted> {
  const decoded = extractInOrder(
    videos.filter((video) => !copies.has(video)).map((video) => parts.get(video)?.[1] ?? video),
    work,
  );
  try {
    for (const video of copies.size + parts.size + known.size > 0 ? videos : []) {
      const copy = copies.get(video);
      let next = copy ?? ((await decoded.next()).value as Extracted);
      if (!copy && parts.has(video)) next = joinParts(video, parts.get(video)![0], next);
      if (copy && !copy.annotation)
        await readAnnotation(video).then(
          (annotation) => (copy.annotation = annotation),
          (error: unknown) => (copy.error = error),
        );
      // Skipping it would give up its samples for a cause that passes.
      if (next.error && known.has(video) && faultOf(next.error).isTransient)
        next.error = new FaultError({ ...faultOf(next.error), blame: 'machine' });
      yield next;
    }
    yield* decoded;
  } finally {
    await decoded.return(undefined);
  }
}

/** `held` is what the shard holds now. */
export async function writeShard(
  item: Item<ShardData>,
  videos: readonly Video[],
  work: ShardWork,
): Promise<{ result: ItemResult; held: Held[] }> {
  const { tally, settings, store, workspace, run } = work;
  const { output, from } = item.data;
  const shard = Number(item.id);
  const contents = new ShardContents(run, output);
  const old = await contents.find(shard);
  const found: Found = { copies: new Map(), parts: new Map(), known: new Set() };
  for (const source of [old, from === undefined ? undefined : await contents.find(from)])
    if (source) await copyFrom(source, videos, found, work);

  const outcomes: ItemResult['videos'] = productOf(settings).kind === 'frames' ? [] : undefined;
  const held: Held[] = [];
  const onCounted: Gathering['onCounted'] = (written) => {
    run.cache.onVideo?.(written === undefined);
    if (!written) return;
    const { video, outcome, copied } = written.from;
    const { damage, clips = [] } = outcome!;
    const odd = clips.filter(({ frames, isPadded }) => isPadded || frames.length === 0);
    const oddClips = odd.map((clip) => ({ ...clip, frames: undefined }));
    const isEmpty = written.result.frames.length === 0 || undefined;
    outcomes?.push({ source: video.source, result: written.result });
    // A clip that a gone video could not give is not noted, so that it is made if the video comes back.
    const lasting = oddClips.filter(({ problem, end }) => !(copied && problem && end === 0));
    held.push(heldOf(video, { damage, oddClips: lasting, isEmpty, ...(copied && { version: copied.version }) }));
  };
  // Each writing has a version of its own, since the same videos may give more samples than before.
  const version = shardVersion(run.job, randomUUID());
  const beforePublishing = (): Promise<void> => {
    workspace.assertClaim();
    return contents.note(shard, { version, videos: held }, old);
  };
  const gathering = { ...work, onCounted, beforePublishing, namesAllFailures: true };
  const isWritten = await storeShard(inOrder(videos, found, work), { shard, version }, gathering);
  if (!isWritten) contents.remove(shard);
  if (from !== undefined) {
    await store.discard(from, workspace);
    contents.remove(from);
  }
  const parts = isWritten ? [item.id] : [];
  // The report of `frames` counts a shard even if all its videos were left out.
  const counted = outcomes && { count: 1, videos: outcomes };
  return { result: { sums: tally.sums, parts, kept: 0, version, ...counted }, held };
}
