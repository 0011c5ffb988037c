// Brings the items and results of `frames` and `clips` from job format 1 to 2.
import type { Span } from '../io/bytes/ranges.js';
import type { Failure, Item } from '../job/types.js';
import { type ItemResult, Tally } from './report.js';
import type { Origin, StreamSource, Video, VideoSource } from './sources/video.js';

interface OldSource {
  span?: Span;
  origin?: Origin;
  remote?: string;
  stream?: Omit<StreamSource, 'kind'>;
  damage?: string;
}

interface OldGroup {
  videos?: (Omit<Video, 'version' | 'data'> & { stamp: string; data?: OldSource })[];
  manifest?: unknown;
}

type OldResult = string | ItemResult | { videos: NonNullable<ItemResult['videos']>; skipped: Failure[] };

function tagSource({ span, origin, remote, stream, damage }: OldSource = {}): VideoSource {
  if (damage !== undefined) return { kind: 'unreadable', damage, origin };
  if (span) return { kind: 'span', span, origin };
  if (stream) return { kind: 'stream', ...stream };
  return remote === undefined ? { kind: 'file' } : { kind: 'remote', name: remote };
}

export const folderMigration = {
  item: (item: Item): Item => ({ ...item, data: tagSource(item.data as OldSource | undefined) }),
};

export const shardMigration = {
  item(item: Item): Item {
    const data = item.data as OldGroup;
    if (data.manifest) return { ...item, data: { ...data, manifest: [data.manifest] } };
    const videos = data.videos?.map(({ id, source, stamp, cost, data: old, ...rest }) => ({
      id,
      source,
      version: stamp,
      cost,
      data: tagSource(old),
      ...rest,
    }));
    return { ...item, data: { ...data, videos } };
  },
  /** A shard of frames had a result for each video and no sums. The result of the index files is a hash. */
  result(stored: unknown, { id }: Item): unknown {
    const old = stored as OldResult;
    if (typeof old === 'string' || 'sums' in old) return old;
    const tally = new Tally();
    for (const { source, result } of old.videos) tally.addVideo(source, result);
    for (const failure of old.skipped) tally.skip(failure);
    return { sums: tally.sums, parts: old.videos.length > 0 ? [id] : [], kept: 0, count: 1, videos: old.videos };
  },
};
