// Packs a folder. For numbered shards this thread lists the names and says where each shard ends, and any thread may
// build one.
import { Readable } from 'node:stream';
import { mapAhead, yieldToEventLoop } from '../io/concurrency.js';
import { Folder } from '../io/fs/folders.js';
import { sumOf } from '../io/lists.js';
import type { Item, JobKind, Run, Workspace } from '../job/types.js';
import { type Ignored, noneIgnored } from './batch/grouper.js';
import { readFiles, walk } from './folder-files.js';
import { type MeasuredPart, measurePart, packPart, type Part } from './folder-parts.js';
import { isCompressedName } from './format/names.js';
import type { BuiltShard } from './output/build.js';
import { countSamples, type Delivered, type Producer } from './output/deliver.js';
import { limitsOf } from './output/options.js';
import { ShardStore } from './output/store.js';
import { streamKind, type StreamTypes } from './output/stream-kind.js';
import { type Limits, Splitter } from './output/writer.js';
import { dropList, keepList, refuseIfPackedAreGone, writeList } from './packed-files.js';
import { type Crew, crewOf } from './threads/crew.js';

type PackTypes = StreamTypes<string, Ignored>;

/** What is packed in the time that a thread takes to start and warm up. */
const BYTES_PER_THREAD = 128 << 20;
/** Opening a sample's files takes as long as packing this much. */
const BYTES_PER_SAMPLE = 32 << 10;
const COMPRESSED_WEIGHT = 16;

type PlannedShard = Part & { samples: number; tarBytes: number };

/** For one archive. */
export const packer =
  (folder: string): Producer<Ignored> =>
  () => {
    const totals = noneIgnored();
    return { samples: readFiles(folder, walk(new Folder(folder), totals)), totals };
  };

/** `first` is the first part's measures. With `lanes` above 1, the others are measured on threads. */
async function planShards(
  parts: readonly Part[],
  first: MeasuredPart,
  limits: Limits,
  { crew, lanes, signal }: { crew: Crew; lanes: number; signal?: AbortSignal },
): Promise<PlannedShard[]> {
  const needsSizes = limits.maxSize !== undefined;
  const measure = async (part: Part): Promise<MeasuredPart> => {
    if (part === parts[0]) return first;
    if (lanes > 1) return crew.onThread('measurePart', { ...part, needsSizes });
    await yieldToEventLoop(signal);
    return measurePart({ ...part, needsSizes });
  };
  const [{ folder, names: list }] = parts;
  const splitter = new Splitter(limits);
  const shards: PlannedShard[] = [];
  let offset = 0;
  for await (const { ends, tarBytes } of mapAhead<Part, MeasuredPart>(
    Readable.from(parts),
    lanes,
    measure,
    () => undefined,
  ))
    for (let sample = 0; sample < ends.length; offset = ends[sample++]) {
      if (splitter.shardStartedBy(tarBytes[sample], 0) !== undefined)
        shards.push({ folder, names: { ...list, offset }, samples: 0, tarBytes: 0 });
      const shard = shards[shards.length - 1];
      shard.names.size = ends[sample] - shard.names.offset;
      shard.samples++;
      shard.tarBytes += tarBytes[sample];
    }
  return shards;
}

async function packShards(
  { data: { source: folder, output } }: Item<PackTypes['data']>,
  workspace: Workspace,
  run: Run<PackTypes>,
): Promise<Delivered<Ignored>> {
  const { job, signal } = run;
  const { index, maxSize } = job.plan.settings;
  const store = new ShardStore(run, output);
  const crew = workspace.shared(crewOf);
  const totals = noneIgnored();
  const list = `${workspace.scratch}-names`;
  const { spans, samples: total } = await writeList(walk(new Folder(folder), totals), list, signal);
  const parts = spans.map((names) => ({ folder, names }));
  const first = measurePart({ ...parts[0], needsSizes: true });
  const isCompressed = isCompressedName(output.name);
  const sampleBytes = sumOf(first.tarBytes, (bytes) => bytes) / (first.ends.length || 1);
  const work = total * (BYTES_PER_SAMPLE + sampleBytes * (isCompressed ? COMPRESSED_WEIGHT : 1));
  const threads = Math.max(1, Math.min(crew.cores, Math.floor(work / BYTES_PER_THREAD)));
  const shards = await planShards(parts, first, limitsOf(job.plan.settings, total, run), {
    crew,
    lanes: threads,
    signal,
  });
  // This thread has gzip on all cores, which is better than one core for each of a few shards.
  const lanes = shards.length < threads && /gz$/i.test(output.name) ? 1 : Math.min(threads, shards.length);

  const report = countSamples(run);
  let done = 0;
  let reached = 0;
  let before = Promise.resolve<BuiltShard[]>([]);
  const build = async (shard: number): Promise<BuiltShard[]> => {
    const { names, samples, tarBytes } = shards[shard];
    const order = store.order(workspace, { limits: { firstShard: shard }, version: undefined, isForIndex: index });
    const given = { folder, names, order, mostBytes: maxSize === undefined ? Infinity : tarBytes };
    let counted = 0;
    const tell = (more: number): void => {
      counted += more;
      report((done += more));
    };
    const built = await (lanes > 1 ? crew.onThread('packPart', given, tell) : packPart(given, { signal, tell }));
    tell(samples - counted);
    return built;
  };
  // A shard is published only if those before it were built, so a failed run has replaced the first shards alone.
  const buildInTurn = async (shard: number, turn: Promise<unknown>): Promise<BuiltShard[]> => {
    const building = build(shard);
    await Promise.allSettled([building]);
    await turn;
    reached = shard + 1;
    return building;
  };
  workspace.assertClaim();
  dropList(job.folder);
  try {
    await store.buildAll(shards.length, lanes, workspace, (shard) => (before = buildInTurn(shard, before)));
    workspace.assertClaim();
    keepList(list, job.folder);
    return { shards: await store.finish([...shards.keys()], undefined, index, workspace), totals };
  } catch (error) {
    store.warnOfOlder(reached, undefined);
    throw error;
  }
}

export const packKind: JobKind<PackTypes> = {
  ...streamKind<PackTypes>({
    name: 'pack',
    async replan(planned, _, run) {
      await refuseIfPackedAreGone(run.job.folder, planned[0][0].data.source, run);
      return planned;
    },
  }),
  start: (run) => ({
    concurrency: 1,
    run: async (item, workspace) => ({ result: await packShards(item, workspace, run) }),
  }),
};
