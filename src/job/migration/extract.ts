// What format 2 changes in the items and records of `frames` and `clips`.
import { sumOf } from '../../io/lists.js';
import type { Failure, Item, Plan } from '../types.js';

type Json = Record<string, unknown>;

/** In format 1, a shard of frames had a result for each video, and no sums. */
interface GroupResult {
  videos?: {
    source: string;
    result: {
      frames: number[];
      bytes: number;
      sourceFrames: number;
      decodedFrames: number;
      damage?: string;
      warnings: string[];
    };
  }[];
  skipped: Failure[];
  /** What the other shards had. */
  sums?: { skipped: Failure[] };
}

/** In format 1, a video's source was told by the fields that it had. */
function tagSource(data: unknown = {}): Json {
  const { span, origin, remote, stream, damage } = data as Json;
  if (damage !== undefined) return { kind: 'unreadable', damage, origin };
  if (span) return { kind: 'span', span, origin };
  if (stream) return { kind: 'stream', ...(stream as Json) };
  return remote === undefined ? { kind: 'file' } : { kind: 'remote', name: remote };
}

const convertVideo = ({ id, source, stamp, cost, data, ...rest }: Json): Json => ({
  id,
  source,
  version: stamp,
  cost,
  data: tagSource(data),
  ...rest,
});

/** `item` has its `version` already. */
export function convertExtractItem({ kind }: Plan, item: Item): Item {
  const data = item.data as { videos?: Json[]; manifest?: Json };
  switch (kind) {
    case 'frames':
      return { ...item, data: tagSource(data) };
    case 'frame-shards':
    case 'clips':
      return { ...item, data: { ...data, videos: data.videos?.map(convertVideo) } };
    case 'manifest-clips':
      return { ...item, data: { ...data, manifest: data.manifest && [data.manifest] } };
    default:
      return item;
  }
}

/** Format 1 did not say whether a cause may pass, so each skipped video is tried once more. */
const asTransient = (skipped: Failure[]): Json[] => skipped.map((failure) => ({ ...failure, isTransient: true }));

/** `record` is a line of a journal, or a file in `parts/`. */
export function convertExtractResult({ kind }: Plan, record: Json): Json {
  const result = (record.result ?? {}) as GroupResult;
  const { videos, skipped, sums: stored } = result;
  if (['frame-shards', 'clips', 'manifest-clips'].includes(kind) && stored)
    return { ...record, result: { ...result, sums: { ...stored, skipped: asTransient(stored.skipped) } } };
  if (kind !== 'frame-shards' || !videos) return record;
  const sums = {
    frames: sumOf(videos, ({ result }) => result.frames.length),
    bytes: sumOf(videos, ({ result }) => result.bytes),
    sourceFrames: sumOf(videos, ({ result }) => result.sourceFrames),
    decodedFrames: sumOf(videos, ({ result }) => result.decodedFrames),
    adopted: 0,
    damaged: videos.flatMap(({ source, result }) => (result.damage ? [{ source, cause: result.damage }] : [])),
    skipped: asTransient(skipped),
    warnings: videos.flatMap(({ source, result }) => result.warnings.map((message) => ({ source, message }))),
  };
  return { ...record, result: { sums, parts: videos.length > 0 ? [record.id] : [], kept: 0, count: 1, videos } };
}
