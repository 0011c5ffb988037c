// Converts the records of a job folder from format 1 to format 2. It reads the folder, and writes only somewhere else.
// All that is known of format 1 is in this folder and in the kinds' `afterMigration`.
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { listFolder, parseJson, readJson } from '../../io/fs/files.js';
import { KILLED, lastMatch, readLogEnd } from '../status/causes.js';
import { UNDONE, type TaskAttempt, writeAttempt } from '../store/attempts.js';
import { paths, rankName } from '../store/folder.js';
import { FORMAT_VERSION, mayHoldSecrets } from '../store/format.js';
import { allRanks, fingerprintOf, readItems, writePlan } from '../store/plan.js';
import type { Item, Job, Plan } from '../types.js';
import { convertExtractItem, convertExtractResult } from './extract.js';

type Json = Record<string, unknown>;

export type Plan1 = Omit<Plan, 'phases' | 'tasksPerPhase' | 'command' | 'revision'> & {
  stages: Plan['phases'];
  tasksPerStage: number;
};

const journalsOf = (job: Job): string => dirname(paths.journal(paths.generation(job), 0));

function readLines(path: string): Json[] {
  const bytes = fs.readFileSync(path);
  const records: Json[] = [];
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf('\n', start);
    if (end < 0) end = bytes.length;
    records.push(...[parseJson<Json>(bytes.toString('utf8', start, end)) ?? []].flat());
  }
  return records;
}

/** Commit 90414d2 stored no inputs and no run ids. Its videos from `to-video` have B-frames, which loaders misread. */
function hasFirstReleaseResults(job: Job): boolean {
  const isFirst = (name: string): boolean =>
    readLines(join(journalsOf(job), name)).some(({ state, runId }) => state === 'done' && runId === undefined);
  return !fs.existsSync(paths.inputs(job.folder)) || listFolder(journalsOf(job)).some(isFirst);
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

function convertInputs({ folder, plan }: Job, first: Item): unknown {
  const inputs = readJson<Json>(paths.inputs(folder));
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

/**
 * Writes the plan and its journals into `generationFolder`, under the number `generation`. The files that replace those
 * at the top of the job folder go into `top`.
 */
export function convertRecords(job: Job, generation: number, generationFolder: string, top: string): void {
  const { folder } = job;
  const itemsByRank = allRanks(job.plan).map((rank) =>
    readItems(job, rank).map((item) => convertExtractItem(job.plan, withVersion({ ...item }) as unknown as Item)),
  );
  const plan = { ...job.plan, formatVersion: FORMAT_VERSION, generation, fingerprint: fingerprintOf(itemsByRank) };
  writePlan(generationFolder, folder, { plan, itemsByRank });
  for (const name of listFolder(journalsOf(job))) {
    const fd = fs.openSync(join(generationFolder, 'journal', name), 'w');
    try {
      for (const record of readLines(join(journalsOf(job), name)))
        fs.writeFileSync(fd, `${JSON.stringify(convertRecord(plan, record))}\n`);
    } finally {
      fs.closeSync(fd);
    }
  }
  for (const rank of allRanks(plan)) {
    const attempt = attemptInLog(readLogEnd(paths.log(folder, rank)) ?? '');
    if (attempt) writeAttempt(paths.attempt(generationFolder, rank), attempt);
  }
  const write = (name: string, value: unknown): void => {
    if (value === undefined) return;
    const json = JSON.stringify(value);
    fs.mkdirSync(dirname(join(top, name)), { recursive: true });
    fs.writeFileSync(join(top, name), json, { mode: mayHoldSecrets(json) ? 0o600 : 0o666 });
  };
  const convert = (name: string, change: (old: Json) => Json): void => {
    const old = readJson<Json>(join(folder, name));
    write(name, old && change(old));
  };
  const convertAll = (below: string, change: (old: Json) => Json): void => {
    for (const name of listFolder(join(folder, below)))
      if (/^[^.].*\.json$/.test(name)) convert(join(below, name), change);
  };
  write('inputs.json', convertInputs(job, itemsByRank[0][0]));
  convert('launch.json', (launch) => launch);
  convert('dataset.json', withVersion);
  convertAll('parts', (record) => convertRecord(plan, record));
  convertAll('in-flight', (note) => convertNote(note, plan));
  convertAll('submissions', (old) => (old.generation === job.plan.generation ? { ...old, generation } : old));
}

/** Converts the records into `copy`, which is then laid out as a job folder. */
export const convertInto = (job: Job, copy: string): void =>
  convertRecords(job, job.plan.generation, join(paths.plans(copy), rankName(job.plan.generation)), copy);
