// Where `cat --attach` meets `fanout`, since neither domain knows the other.
import type { JobKind } from '../job/types.js';
import { namesIn, type StageOptions } from '../tar/cat/options.js';

/** The folder of an unfinished job may hold files that are cut, or that were made for other lines. */
export async function refuseUnfinishedAttachments({ attach }: StageOptions, signal?: AbortSignal): Promise<void> {
  for (const folder of namesIn(attach))
    await (await import('../fanout/finished.js')).refuseUnfinishedFanout(folder, signal);
}

/** Makes `retry` refuse what the command does. */
export const checkingAttachments = (kind: JobKind): JobKind => ({
  ...kind,
  async replan(planned, inputs, run) {
    await refuseUnfinishedAttachments(run.job.plan.settings as StageOptions, run.signal);
    return kind.replan!(planned, inputs, run);
  },
});
