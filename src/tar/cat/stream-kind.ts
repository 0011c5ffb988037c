// The job kind for `cat` to shards in one process.
import type { Item, JobKind } from '../../job/types.js';
import type { Output } from '../output/names.js';
import { streamItem, streamKind, type StreamTypes } from '../output/stream-kind.js';
import { type CatTotals, gapsIn } from '../totals.js';
import { recordAttachments } from './attached-files.js';
import {
  type CatInputs,
  type CatRequest,
  examineSource,
  findCatInputsAgain,
  hasChangedShard,
  shardNamesOf,
} from './inputs.js';
import { type CatSettings, type CatSource, type CatTuning, keepsOrder } from './options.js';
import { produce, workOf } from './pipeline.js';

interface CatStreamTypes extends StreamTypes<CatSource, CatTotals> {
  settings: CatSettings;
  tuning: CatTuning;
  inputs: CatRequest;
}

const versionOf = ({ version, streams }: CatInputs): string | undefined => (streams.length > 0 ? undefined : version);

export function planStream(inputs: CatInputs, output: Output): Item<CatStreamTypes['data']>[][] {
  return [[streamItem(output, inputs.source, versionOf(inputs))]];
}

export const catStreamKind = streamKind<CatStreamTypes>({
  name: 'cat',
  otherKind: async (): Promise<JobKind> => (await import('./phased-kind.js')).catPhasedKind,
  versionOf: (source) =>
    examineSource(source).then(versionOf, async (error: unknown) => {
      // An input that is gone must not hide a change in another.
      if (await hasChangedShard(source)) return 'changed';
      throw error;
    }),
  replan: async ([[{ data }]], request, run) => planStream(await findCatInputsAgain(data, request, run), data.output),
  inputsOf: ({ data }) => shardNamesOf(data.source),
  onPlanned: (_, { job }) => recordAttachments(job),
  givesRanges: keepsOrder,
  gapsOf: (_, { totals }, { tuning }) => gapsIn(totals, tuning),
  producerOf: (source, run) => (temp, needsTotal, range) => produce(workOf(source, run), temp, needsTotal, range),
});
