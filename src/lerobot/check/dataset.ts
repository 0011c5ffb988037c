// Checks one dataset, and describes it for the merge and the conversion.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { fileVersion, listFolder, statIfExists } from '../../io/fs/files.js';
import { groupBy } from '../../io/lists.js';
import { readCarriedStats, settleStatColumns } from '../merge/carried-stats.js';
import { checkDataFile, type DataCheck, rebuildRows } from './data.js';
import { type Choice, unwantedAmong } from './kept.js';
import { checkVideoFile, checkApart } from './video.js';
import type { Dataset, Episode } from '../format/dataset.js';
import { type EpisodeRow, listParquet } from '../format/episode-rows.js';
import { type Finding, Findings } from './findings.js';
import { type Info, isDataset, isV2, keysOfType, META, SUBTASKS_PATH } from '../format/info.js';
import { readEpisodeTable, readTaskTable, startReading } from '../format/metadata.js';
import type { ReconcileOptions } from '../merge/reconcile.js';
import { readTasks, sameTasks } from '../format/tasks.js';
import { V2_META } from '../format/v2.js';

/** GR00T's map of the features. */
const MODALITY_PATH = 'meta/modality.json';
/** Bounds the search for lost episodes, whatever info.json claims. */
const MAX_EPISODES = 1e7;

export interface CheckRequest extends ReconcileOptions, Choice {
  root: string;
  /** Decodes every column. No picture is decoded. */
  readsAll?: boolean;
  becomesVideo?: boolean;
}

export interface Checked {
  root: string;
  /** Absent if info.json cannot be read. */
  info?: Info;
  /** Absent if there are errors. */
  dataset?: Dataset;
  /** The features and columns that it has, before any is renamed or dropped. */
  storedNames: string[];
  errors: string[];
  warnings: string[];
  notes: Finding[];
}

/** A total that is too high in info.json is an error, since episodes may be lost. */
function checkTotals(rows: readonly EpisodeRow[], { root, info, findings, tasks }: DataCheck): void {
  const frames = rows.reduce((sum, { length }) => sum + length, 0);
  for (const [name, count] of [
    ['total_episodes', rows.length],
    ['total_frames', frames],
    ['total_tasks', tasks?.length],
  ] as const) {
    if (count === undefined || info[name] === count) continue;
    const severity = info[name] < count || name === 'total_tasks' ? 'warning' : 'error';
    findings.add(severity, join(root, META.info), `${name} is ${info[name]}, and there are ${count}`);
    info[name] = count;
  }
}

/** Gives whether the rows are sound enough to look for their frames. */
function checkNumbering(rows: readonly EpisodeRow[], findings: Findings): boolean {
  let next = 0;
  for (const [position, { index, length, fromIndex, toIndex, listed }] of rows.entries()) {
    const problem =
      (index !== position && `episode ${index} stands where episode ${position} is due`) ||
      (!(length > 0) && `episode ${index} has the length ${length}`) ||
      ((fromIndex !== next || toIndex !== next + length) &&
        `episode ${index} has the rows ${fromIndex} to ${toIndex}, not ${next} to ${next + length}`);
    if (problem) {
      findings.add('error', listed.file.path, problem);
      return false;
    }
    next += length;
  }
  return true;
}

function checkFileOrder(named: readonly string[], { root, info, findings }: DataCheck): void {
  const loaded = listParquet(join(root, 'data'));
  const known = new Set(named);
  for (const path of loaded)
    if (!known.has(path))
      findings.add('error', path, `no episode is in it${isV2(info) ? '' : ', yet the loader would read it'}`);
  const sorted = loaded.filter((path) => known.has(path));
  const misplaced = named.filter((path) => existsSync(path)).find((path, i) => path !== sorted[i]);
  const problem = 'the loader reads data/*/*.parquet in the order of the names, which is not the order of the rows';
  if (misplaced && !isV2(info)) findings.add('warning', misplaced, problem);
}

/** The episodes, with no clips yet. They are complete only if there was no error. */
async function checkData(rows: readonly EpisodeRow[], check: DataCheck): Promise<Episode[]> {
  const { findings, tasks } = check;
  const episodes = rows.map(
    ({ index, length, fromIndex, listed }) => ({ index, length, firstIndex: fromIndex, listed, clips: {} }) as Episode,
  );
  const byFile = groupBy([...rows.keys()], (position) => rows[position].dataPath);
  for (const [path, positions] of byFile) {
    const own = positions.map((position) => rows[position]);
    const found = await findings.reading(path, () => checkDataFile(path, own, check));
    for (const [i, taskNumbers] of found?.taskNumbers.entries() ?? []) {
      const { index, fromIndex: firstIndex, firstRow, tasks: listedTasks, listed } = found!.placed[i];
      Object.assign(episodes[positions[i]], { data: found!.file, taskNumbers, firstRow, firstIndex });
      const ownTasks = tasks && taskNumbers.map((number) => tasks[number]);
      if (ownTasks && listedTasks && !sameTasks(listedTasks, ownTasks))
        findings.add('warning', listed.file.path, `episode ${index} lists other tasks than its rows have`);
    }
    if (positions.at(-1)! - positions[0] >= own.length) findings.add('error', path, 'its episodes are not consecutive');
  }
  if (!check.skipsUnwanted) checkFileOrder([...byFile.keys()], check);
  return episodes;
}

/** Checks the episode table against the data. If they disagree, and the data is sound by itself, the data wins. */
async function findEpisodes(
  listed: EpisodeRow[],
  check: DataCheck,
): Promise<{ rows: EpisodeRow[]; episodes: Episode[] } | undefined> {
  const { root, findings, signal } = check;
  const first = new Findings(root, signal);
  const second = new Findings(root, signal);
  const episodes = checkNumbering(listed, first) ? await checkData(listed, { ...check, findings: first }) : undefined;
  const [error] = first.list('error');
  const rows = error && (await second.reading(root, () => rebuildRows(listed, check)));
  const rebuilt = rows && (await checkData(rows, { ...check, findings: second }));
  const isMended = rebuilt && second.list('error').length === 0;
  findings.addAll(isMended ? second : first);
  if (!isMended) return episodes && { rows: listed, episodes };
  const problem = `the data rows put the episodes elsewhere than this table does, and they count (${error.message})`;
  findings.add('warning', listed[0].listed.file.path, problem);
  return { rows, episodes: rebuilt };
}

function readExtras(root: string): Dataset['extras'] {
  const standard = [...Object.values(META), ...Object.values(V2_META)];
  const own = listFolder(join(root, 'meta'))
    .filter((name) => !name.startsWith('.'))
    .map((name) => `meta/${name}`)
    .sort()
    .filter((name) => !standard.includes(name) && statSync(join(root, name)).isFile());
  const hashOf = (path: string): string => createHash('sha1').update(readFileSync(path)).digest('hex');
  return Object.fromEntries(own.map((name) => [name, hashOf(join(root, name))]));
}

/** Checks the rows that a selection keeps. Of the rest, only that no episode is lost which it would have kept. */
async function findKept(
  all: readonly EpisodeRow[],
  rows: EpisodeRow[],
  check: DataCheck,
  choice: Choice,
): Promise<{ rows: EpisodeRow[]; episodes: Episode[] } & Pick<Dataset, 'unchecked'>> {
  const { root, info, findings } = check;
  const listed = new Set(all.map(({ index }) => index));
  const due = info.total_episodes > all.length ? Math.min(info.total_episodes, MAX_EPISODES) : 0;
  const lost = [...Array(due).keys()].filter((index) => !listed.has(index));
  const unwanted = unwantedAmong([...listed, ...lost], choice);
  const missing = lost.find((index) => !unwanted.has(index));
  if (missing !== undefined)
    findings.add('error', join(root, META.info), `total_episodes is ${due}, and episode ${missing} is not listed`);
  const odd = rows.find(({ index }, i) => !(index > (rows[i - 1]?.index ?? -1)));
  if (odd) findings.add('error', odd.listed.file.path, `episode ${odd.index} is listed twice, or out of order`);
  const paths = all.flatMap((row) => [
    row.listed.file.path,
    row.dataPath,
    ...Object.values(row.clips).map(({ path }) => path),
  ]);
  const versions = [...new Set(paths)].map((path) => statIfExists(path)).map((stats) => stats && fileVersion(stats));
  const unchecked = { episodes: [...unwanted], fileVersions: [all[0]?.listed.file.version, ...versions] };
  return { rows, episodes: await checkData(rows, check), unchecked };
}

async function describe(check: DataCheck, choice: Choice): Promise<Dataset | undefined> {
  const { root, info, findings, signal } = check;
  const isSelected = choice.episodes !== undefined;
  const tasks = (check.tasks = await readTaskTable(check));
  const table = await readEpisodeTable(check);
  if (!table) return undefined;
  if (table.rows.length === 0 && info.total_episodes > 0) {
    findings.add('error', join(root, isV2(info) ? V2_META.episodes : 'meta/episodes'), 'it is missing or empty');
    return undefined;
  }
  const unwanted = unwantedAmong(
    table.rows.map(({ index }) => index),
    choice,
  );
  const kept = table.rows.filter(({ index }) => !unwanted.has(index));
  if (!check.skipsUnwanted) checkTotals(table.rows, check);
  const found: Partial<Awaited<ReturnType<typeof findKept>>> | undefined = check.skipsUnwanted
    ? await findKept(table.rows, kept, check, choice)
    : await findEpisodes(table.rows, check);
  const { rows, episodes, unchecked } = found ?? {};
  if (check.skipsUnwanted) checkApart(table.rows, unwanted, check);
  if (!rows || !episodes) return undefined;
  for (const camera of keysOfType(info, 'video'))
    for (const [path, positions] of groupBy([...rows.keys()], (position) => rows[position].clips[camera].path)) {
      await yieldToEventLoop(signal);
      const own = positions.map((position) => rows[position]);
      const clips = await findings.reading(path, () => checkVideoFile(path, camera, own, check, isSelected));
      for (const [i, clip] of clips?.entries() ?? []) episodes[positions[i]].clips[camera] = clip;
    }
  settleStatColumns({ ...table, rows: kept }, check);
  if (isV2(info) || isSelected || check.becomesVideo)
    for (const [i, { stats }] of rows.entries()) episodes[i].stats = stats;
  const carriedStats = await findings.reading(join(root, META.stats), () => readCarriedStats(table, check, kept));
  const path = join(root, SUBTASKS_PATH);
  const subtasks = existsSync(path)
    ? await findings.reading(path, () => readTasks(path, 'subtask'), 'note')
    : undefined;
  const extras = readExtras(root);
  if (check.renaming && MODALITY_PATH in extras)
    findings.add('note', join(root, MODALITY_PATH), 'it is copied as it is, so edit the features that it names', {
      code: 'passed-on',
    });
  if (!tasks || !carriedStats) return undefined;
  const episodeColumns = table.columns;
  return { root, info, tasks, subtasks: subtasks?.tasks, episodes, episodeColumns, carriedStats, extras, unchecked };
}

/** A selection from a damaged dataset is checked again, without the episodes that it leaves out. */
export async function checkDataset(request: CheckRequest, signal?: AbortSignal): Promise<Checked> {
  const whole = await checkEpisodes(request, false, signal);
  return whole.dataset || !(request.episodes || request.excluded) ? whole : checkEpisodes(request, true, signal);
}

async function checkEpisodes(request: CheckRequest, skipsUnwanted: boolean, signal?: AbortSignal): Promise<Checked> {
  const { root, readsAll = false, becomesVideo = false } = request;
  const refused = (error: string): Checked => ({ root, storedNames: [], errors: [error], warnings: [], notes: [] });
  if (!existsSync(root)) return refused('it does not exist');
  if (!isDataset(root) && isDataset(join(root, 'shard_0000')))
    return refused('it is a folder of shards: merge takes it as --shards-dir, and the other commands take shard_*');
  const findings = new Findings(root, signal);
  const reading = await findings.reading(join(root, META.info), () => startReading(root, findings, request));
  const dataset = reading && (await describe({ ...reading, readsAll, becomesVideo, skipsUnwanted, signal }, request));
  const errors = findings.list('error').map(({ message }) => message);
  return {
    root,
    info: reading?.info,
    dataset: errors.length === 0 ? dataset : undefined,
    storedNames: [...(reading?.storedNames ?? [])],
    errors,
    warnings: findings.list('warning').map(({ message }) => message),
    notes: findings.list('note'),
  };
}
