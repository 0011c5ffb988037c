// Writes a changed copy of a job's records. It reads the job folder, and writes only somewhere else.
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { listFolder, readJson } from '../../io/fs/files.js';
import { type TaskAttempt, writeAttempt } from '../store/attempts.js';
import { paths } from '../store/folder.js';
import { FORMAT_VERSION, modeFor } from '../store/format.js';
import { readLines } from '../store/journal.js';
import { allRanks, fingerprintOf, readItems, writePlan } from '../store/plan.js';
import type { Item, Job } from '../types.js';

export type Json = Record<string, unknown>;

export interface Conversion {
  item(old: Item): Item;
  /** A line of a journal, or a file in `parts/`. */
  record(old: Json): Json;
  attempt(rank: number): TaskAttempt | undefined;
  inputs(old: Json | undefined, first: Item): unknown;
  /** Another file of JSON, by its path in the job folder. */
  file(name: string, old: Json): Json;
}

export const journalsOf = (job: Job): string => dirname(paths.journal(paths.generation(job), 0));

/**
 * Writes the plan and its journals into `generationFolder`, under the number `generation`. The files that replace those
 * at the top of the job folder go into `top`.
 */
export function copyRecords(
  job: Job,
  change: Conversion,
  generation: number,
  generationFolder: string,
  top: string,
): void {
  const { folder } = job;
  const itemsByRank = allRanks(job.plan).map((rank) => readItems(job, rank).map((item) => change.item(item)));
  const plan = { ...job.plan, formatVersion: FORMAT_VERSION, generation, fingerprint: fingerprintOf(itemsByRank) };
  writePlan(generationFolder, folder, { plan, itemsByRank });
  for (const name of listFolder(journalsOf(job))) {
    const fd = fs.openSync(join(generationFolder, 'journal', name), 'w');
    try {
      for (const record of readLines<Json>(join(journalsOf(job), name)))
        fs.writeFileSync(fd, `${JSON.stringify(change.record(record))}\n`);
    } finally {
      fs.closeSync(fd);
    }
  }
  for (const rank of allRanks(plan)) {
    const attempt = change.attempt(rank);
    if (attempt) writeAttempt(paths.attempt(generationFolder, rank), attempt);
  }
  const used = readJson<Json>(paths.usedInputs(paths.generation(job)));
  if (used) fs.writeFileSync(paths.usedInputs(generationFolder), JSON.stringify(change.file('used-inputs.json', used)));
  const write = (name: string, value: unknown): void => {
    if (value === undefined) return;
    const json = JSON.stringify(value);
    fs.mkdirSync(dirname(join(top, name)), { recursive: true });
    fs.writeFileSync(join(top, name), json, { mode: modeFor(json) });
  };
  const convert = (name: string, convertOne = (old: Json): Json => change.file(name, old)): void => {
    const old = readJson<Json>(join(folder, name));
    write(name, old && convertOne(old));
  };
  const filesIn = (below: string): string[] =>
    listFolder(join(folder, below)).flatMap((name) => (/^[^.].*\.json$/.test(name) ? join(below, name) : []));
  write('inputs.json', change.inputs(readJson(paths.inputs(folder)), itemsByRank[0][0]));
  for (const name of ['launch.json', 'dataset.json', ...filesIn('in-flight')]) convert(name);
  for (const name of filesIn('parts')) convert(name, (old) => change.record(old));
  for (const name of filesIn('submissions'))
    convert(name, (old) => change.file(name, old.generation === job.plan.generation ? { ...old, generation } : old));
}
