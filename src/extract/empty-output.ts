// A job whose items are all done, and whose output holds nothing. `status` and `retry` must fail on it as its command did.
import { surveyTask } from '../job/run/survey.js';
import { allRanks } from '../job/store/plan.js';
import type { Run } from '../job/types.js';
import type { ExtractKind } from './kind-types.js';
import { Tally, whyDropped } from './report.js';

async function whyEmpty(kind: ExtractKind, run: Run): Promise<string | undefined> {
  const tally = new Tally();
  for (const rank of allRanks(run.job.plan))
    for (const [item, { result }] of (await surveyTask(undefined, run, rank)).done) {
      const made = kind.summarize(item, result);
      if (made) tally.addItem(item.source, made, true);
      if (tally.made > 0) return undefined;
    }
  const { sums } = tally;
  if (sums.skipped.length > 0) return 'nothing was made, and videos were left out';
  return sums.clipSums ? `every clip was dropped${whyDropped(sums)}` : 'no videos found in any of the archives';
}

export const failingIfEmpty = (kind: ExtractKind): ExtractKind => ({
  ...kind,
  findFlaw: async (run) => (await whyEmpty(kind, run)) ?? kind.findFlaw?.(run),
});
