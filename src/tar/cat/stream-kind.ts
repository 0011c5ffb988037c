// The job kind for `cat` to shards in one process: as one stream, or in phases on its threads.
import { ignoreInputFault } from '../../io/faults.js';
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
import { type Spread, spreadOf } from './spread.js';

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
  producerOf(source, run, workspace) {
    const work = workOf(source, run);
    let spreading: Promise<Spread | undefined> | undefined;
    return async (temp, needsTotal, range) => {
      // An input that is gone is for the stream to report.
      const spread = await (spreading ??= spreadOf(
        () => examineSource(source),
        work.stages,
        run.tuning,
        run.job.plan.output,
        temp.parent,
      ).catch(ignoreInputFault));
      if (!spread) return produce(work, temp, needsTotal, range);
      const [{ produceInPhases }, { crewOf }] = await Promise.all([
        import('./phases.js'),
        import('../threads/crew.js'),
      ]);
      return produceInPhases(work, spread, workspace.shared(crewOf), temp, range);
    };
  },
});
