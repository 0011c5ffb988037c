// Converts the records of a job folder from format 1 to format 2.
// All that is known of format 1 is in this folder and in the kinds' `afterMigration`.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { listFolder } from '../../io/fs/files.js';
import { KILLED, lastMatch, readLogEnd } from '../status/causes.js';
import { UNDONE, type TaskAttempt } from '../store/attempts.js';
import { paths } from '../store/folder.js';
import type { Item, Job, Plan } from '../types.js';
import { readLines } from '../store/journal.js';
import { type Conversion, journalsOf, type Json } from './copy.js';
import { convertExtractItem, convertExtractResult } from './extract.js';

export type Plan1 = Omit<Plan, 'phases' | 'tasksPerPhase' | 'command' | 'revision'> & {
  stages: Plan['phases'];
  tasksPerStage: number;
};

/** Commit 90414d2 stored no inputs and no run ids. Its videos from `to-video` have B-frames, which loaders misread. */
function hasFirstReleaseResults(job: Job): boolean {
  const isFirst = (name: string): boolean =>
    readLines<Json>(join(journalsOf(job), name)).some(({ state, runId }) => state === 'done' && runId === undefined);
  return !existsSync(paths.inputs(job.folder)) || listFolder(journalsOf(job)).some(isFirst);
}

/** The settings of `cat` whose results revision 2 changes. Without them, a job's results are already right. */
function hasChangedCatResults(settings: Json): boolean {
  const names = ['size', 'shortSide', 'crop', 'format', 'quality', 'keys', 'excludeKeys', 'attach'];
  const has = (name: string): boolean => settings[name] !== undefined;
  return names.some(has) || (has('split') && !has('splitBy'));
}

export function convertPlan(folder: string, { stages, tasksPerStage, ...rest }: Plan1): Plan {
  const plan: Plan = {
    ...rest,
    firstFormat: 1,
    kind: rest.kind === 'cat' && stages.length > 1 ? 'cat-phased' : rest.kind,
    command: rest.kind,
    revision: 1,
    tasksPerPhase: tasksPerStage,
    phases: stages,
  };
  if (plan.command === 'cat') return hasChangedCatResults(plan.settings as Json) ? plan : { ...plan, revision: 2 };
  return plan.kind === 'lerobot-to-video' && !hasFirstReleaseResults({ folder, plan })
    ? { ...plan, revision: 2 }
    : plan;
}

const withVersion = ({ stamp, ...rest }: Json): Json => ({ version: stamp, ...rest });

/** The first release's `cat` had fewer things to count. */
function fillTotals(holder: unknown): void {
  const { totals } = (holder ?? {}) as { totals?: Json };
  if (!totals) return;
  totals.dropped ??= { keys: 0, excludeKeys: 0, where: 0, map: 0, joinType: 0 };
  totals.undecodable ??= [];
  totals.unmatched ??= {};
}

function convertRecord(plan: Plan, old: Json): Json {
  if (plan.command === 'cat') [old.result, old.notes].forEach(fillTotals);
  return convertExtractResult(plan, withVersion(old));
}

/** Format 1 kept a task's ending only in its log. */
function attemptInLog(log: string): TaskAttempt | undefined {
  const start = [...log.matchAll(/^(\S+) task \d+ starts on .*?(?:\(Slurm job (\S+)\))?$/gm)].at(-1);
  if (!start) return undefined;
  const last = log.slice(start.index);
  const end = / task \d+ (stopped:|ends with) /.test(last) && (lastMatch(last, / (?:stopped|failed): (.*)/g) ?? UNDONE);
  const cause = / stopped: stopped by SIG/.test(last) ? 'cancelled' : 'error';
  return { startedAt: Date.parse(start[1]), slurmId: start[2], end: end ? { ...end, cause } : KILLED };
}

function convertInputs(plan: Plan, inputs: Json | undefined, first: Item): unknown {
  if (plan.kind === 'lerobot-to-video') return inputs ?? (first.data as Json).shardsDir !== undefined;
  // A list took the place of the named inputs, and now adds to them.
  return inputs?.filelist === undefined ? inputs : { ...inputs, inputs: [] };
}

/** The first release's notes of what fanout's workers were writing. */
function convertNote(note: { paths?: string[]; deaths?: { startedAt: number }[] }, { output }: Plan): Json {
  if (!note.paths) return note;
  const names = note.paths.map((path) => (path.startsWith(`${output}/`) ? path.slice(output.length + 1) : '../'));
  return { names, since: (note.deaths?.[0].startedAt ?? 0) - 2000 };
}

export const fromFormat1 = ({ folder, plan }: Job): Conversion => ({
  item: (old) => convertExtractItem(plan, withVersion({ ...old }) as unknown as Item),
  record: (old) => convertRecord(plan, old),
  attempt: (rank) => attemptInLog(readLogEnd(paths.log(folder, rank)) ?? ''),
  inputs: (old, first) => convertInputs(plan, old, first),
  file: (name, old) =>
    name === 'dataset.json' ? withVersion(old) : name.startsWith('in-flight/') ? convertNote(old, plan) : old,
});
