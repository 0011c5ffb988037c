// The list of stages, from plain settings. Each stage's code loads only if it is used.
import type { StillSettings } from '../../image/settings.js';
import type { CAT } from '../../options/commands/cat.js';
import type { CheckedOf } from '../../options/table.js';
import type { Reference } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { fieldsStage, parseFieldRules } from './fields.js';
import { runStages, type Stage, type StageResult, type StageTask } from './stage.js';

type StageOption = 'joinType' | 'where' | 'fields' | 'dropUndecodable' | 'map' | 'split' | 'splitBy';

export interface StagePlan extends Pick<CheckedOf<typeof CAT>, StageOption> {
  /** The folders. */
  attach?: string[];
  images?: StillSettings;
}

export const hasStages = ({ attach, where, fields, images, map, split }: StagePlan): boolean =>
  [attach, where, fields, images, map, split].some(Boolean);

async function buildStages(plan: StagePlan): Promise<Stage[]> {
  const { attach, where, fields, images, map, split, splitBy } = plan;
  const splitting = split && (await import('./expression.js')).splitStage(Object.values(split), splitBy);
  const stages = [
    attach && (await import('./attach.js')).attachStage(attach, plan.joinType === 'inner'),
    where && (await import('./expression.js')).whereStage(where),
    !map && splitting,
    map && split && splitBy === undefined && (await import('./expression.js')).noteVideo,
    fields && fieldsStage(parseFieldRules(fields)),
    images && (await import('./images.js')).imagesStage(images, plan.dropUndecodable ?? false),
    map && (await (await import('./map.js')).mapStage(map)),
    map && splitting,
  ];
  return stages.filter((stage) => typeof stage === 'function');
}

/** Gives a function that does one batch at a time. Each batch's buffer goes to `spares`, and its result's comes from there. */
export function stageRunner(
  plan: StagePlan,
  spares: ArrayBuffer[],
): (task: StageTask, spool: () => Reference) => Promise<StageResult> {
  const stages = buildStages(plan);
  const builder = new BatchBuilder(spares);
  let last: Promise<unknown> = Promise.allSettled([stages]);
  return (task, spool) => {
    const result = last.then(async () => runStages(await stages, task, builder, spool));
    last = Promise.allSettled([result]);
    return result.finally(() => spares.push(task.batch.bytes.buffer as ArrayBuffer));
  };
}
