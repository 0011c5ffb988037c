// The list of stages, from plain settings. Each stage's code loads only if it is used.
import type { StillSettings } from '../../image/settings.js';
import type { Reference } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { fieldsStage, parseFieldRules } from './fields.js';
import { runStages, type Stage, type StageResult, type StageTask } from './stage.js';

export interface StagePlan {
  attach?: { folders: string[]; dropsUnmatched: boolean };
  where?: string;
  fields?: readonly string[];
  images?: { settings: StillSettings; dropsUndecodable: boolean };
  map?: string;
  split?: { shares: number[]; by: string };
}

export const hasStages = (plan: StagePlan): boolean => Object.values(plan).some(Boolean);

async function buildStages({ attach, where, fields, images, map, split }: StagePlan): Promise<Stage[]> {
  const splitting = split && (await import('./expression.js')).splitStage(split.shares, split.by);
  const stages = [
    attach && (await import('./attach.js')).attachStage(attach.folders, attach.dropsUnmatched),
    where && (await import('./expression.js')).whereStage(where),
    !map && splitting,
    fields && fieldsStage(parseFieldRules(fields)),
    images && (await import('./images.js')).imagesStage(images.settings, images.dropsUndecodable),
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
