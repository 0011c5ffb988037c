// Checks one dataset, and describes it for those that go on to read it.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { yieldToEventLoop } from '../io/concurrency.js';
import { listFolder } from '../io/files.js';
import { checkDataFile, type DataCheck } from './check-data.js';
import { checkVideoFile } from './check-video.js';
import type { Dataset, Episode } from './dataset.js';
import { type EpisodeRow, listParquet, readEpisodeRows, readRowStats } from './episode-rows.js';
import { type Finding, Findings } from './findings.js';
import { groupBy } from './group-by.js';
import { type Info, isDataset, isNumeric, keysOfType, META, readInfo, readPythonJson } from './info.js';
import { isMeasured } from './measure-rows.js';
import { withParquet } from './parquet/reader.js';
import { combineStats, isUsable, type Stats } from './stats.js';
import { readTasks } from './tasks.js';

export interface Checked {
  root: string;
  /** Absent if even that cannot be read. */
  info?: Info;
  /** Absent if there are errors. */
  dataset?: Dataset;
  errors: string[];
  warnings: string[];
  notes: Finding[];
}

/** Gives whether the rows are sound enough to look for their frames. */
function checkNumbering(
  rows: readonly EpisodeRow[],
  root: string,
  info: Info,
  tasks: string[] | undefined,
  findings: Findings,
): boolean {
  const frames = rows.reduce((sum, { length }) => sum + length, 0);
  for (const [name, count] of [
    ['total_episodes', rows.length],
    ['total_frames', frames],
    ['total_tasks', tasks?.length],
  ] as const) {
    if (count !== undefined && info[name] !== count)
      findings.add('error', join(root, META.info), `${name} is ${info[name]}, and there are ${count}`);
  }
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

/** Fills in each episode's data file and tasks. */
async function checkData(
  root: string,
  rows: readonly EpisodeRow[],
  episodes: Episode[],
  tasks: string[] | undefined,
  check: DataCheck,
): Promise<void> {
  const { findings } = check;
  const byFile = groupBy(rows, ({ dataPath }) => dataPath);
  for (const [path, own] of byFile) {
    const found = await findings.reading(path, () => checkDataFile(path, own, check));
    for (const [i, taskNumbers] of found?.taskNumbers.entries() ?? []) {
      const {
        index,
        tasks: listed,
        listed: { file },
      } = own[i];
      Object.assign(episodes[index], { data: found!.file, taskNumbers });
      if (
        tasks &&
        listed &&
        !sameTasks(
          listed,
          taskNumbers.map((number) => tasks[number]),
        )
      )
        findings.add('warning', file.path, `episode ${index} lists other tasks than its rows have`);
    }
    if (own.at(-1)!.index - own[0].index >= own.length) findings.add('error', path, 'its episodes are not consecutive');
  }
  const loaded = listParquet(join(root, 'data'));
  for (const path of loaded)
    if (!byFile.has(path)) findings.add('error', path, 'no episode is in it, yet the loader would read it');
  const named = [...byFile.keys()].filter((path) => existsSync(path));
  const misplaced = loaded
    .filter((path) => byFile.has(path))
    .concat('')
    .findIndex((path, i) => path !== (named[i] ?? ''));
  if (misplaced >= 0)
    findings.add(
      'warning',
      named[misplaced],
      'the loader reads data/*/*.parquet in the order of the names, which is not the order of the rows',
    );
}

export function sameTasks(a: readonly string[], b: readonly string[]): boolean {
  return a.every((task) => b.includes(task)) && b.every((task) => a.includes(task));
}

/** From stats.json, or else from the episodes. */
async function readCarriedStats(
  root: string,
  info: Info,
  rows: readonly EpisodeRow[],
  findings: Findings,
): Promise<Dataset['carriedStats']> {
  const path = join(root, META.stats);
  const stored = existsSync(path)
    ? await findings.reading(path, () => readPythonJson(path) as Record<string, Stats | undefined> | null, 'warning')
    : {};
  const carried: Dataset['carriedStats'] = {};
  for (const key of Object.keys(info.features).filter((name) => !isMeasured(info.features[name]) && rows.length > 0)) {
    const stats: Stats[][] = [];
    const whole = stored?.[key] && { count: [info.total_frames], ...stored[key] };
    if (isUsable(whole)) stats.push([whole]);
    else
      for (const file of new Set(rows.map(({ listed }) => listed.file)))
        stats.push(await withParquet(file, (parquet) => readRowStats(parquet, key)));
    if (stats.flat().every(isUsable)) carried[key] = combineStats(stats.flat());
    else if (isNumeric(info.features[key]) || keysOfType(info, 'video', 'image').includes(key))
      findings.add('note', path, `it has no statistics for ${key}`, { code: 'no-statistics', feature: key });
  }
  if (stored?.index?.max && stored.index.max[0] !== info.total_frames - 1)
    findings.add('note', path, 'its statistics of index are those of another numbering');
  return carried;
}

function readExtras(root: string): Dataset['extras'] {
  const names = listFolder(join(root, 'meta'))
    .filter((name) => !name.startsWith('.'))
    .map((name) => `meta/${name}`)
    .sort();
  const own = names.filter((name) => !Object.values(META).includes(name) && statSync(join(root, name)).isFile());
  return Object.fromEntries(
    own.map((name) => [
      name,
      createHash('sha1')
        .update(readFileSync(join(root, name)))
        .digest('hex'),
    ]),
  );
}

async function describe(
  root: string,
  info: Info,
  check: Omit<DataCheck, 'info' | 'taskCount'>,
): Promise<Dataset | undefined> {
  const { findings, signal } = check;
  const tasksPath = join(root, META.tasks);
  const table =
    info.total_tasks === 0 && !existsSync(tasksPath)
      ? { tasks: [], flaws: [] }
      : await findings.reading(tasksPath, () => readTasks(tasksPath));
  for (const flaw of table?.flaws ?? []) findings.add('warning', tasksPath, flaw);
  const metadata = await readEpisodeRows(root, info, findings);
  if (metadata?.rows.length === 0 && info.total_episodes > 0) {
    findings.add('error', join(root, 'meta/episodes'), 'it is missing or empty');
    return undefined;
  }
  if (!metadata || !checkNumbering(metadata.rows, root, info, table?.tasks, findings)) return undefined;

  const { rows, columns } = metadata;
  const episodes = rows.map(
    ({ index, length, fromIndex, listed }) => ({ index, length, firstIndex: fromIndex, listed, clips: {} }) as Episode,
  );
  await checkData(root, rows, episodes, table?.tasks, { ...check, info, taskCount: table?.tasks.length });
  for (const camera of keysOfType(info, 'video')) {
    for (const [path, own] of groupBy(rows, ({ clips }) => clips[camera].path)) {
      await yieldToEventLoop(signal);
      const file = await findings.reading(path, () => checkVideoFile(path, camera, own, info, findings));
      if (file)
        for (const { index, clips } of own)
          episodes[index].clips[camera] = { file, fromSeconds: clips[camera].fromSeconds };
    }
  }
  const carriedStats = await findings.reading(join(root, 'meta/episodes'), () =>
    readCarriedStats(root, info, rows, findings),
  );
  return (
    table &&
    carriedStats && {
      root,
      info,
      tasks: table.tasks,
      episodes,
      episodeColumns: columns,
      carriedStats,
      extras: readExtras(root),
    }
  );
}

/** With `readsAll`, every column is decoded. No picture is. */
export async function checkDataset(
  { root, readsAll = false, becomesVideo = false }: { root: string; readsAll?: boolean; becomesVideo?: boolean },
  signal?: AbortSignal,
): Promise<Checked> {
  const refused = (error: string): Checked => ({ root, errors: [error], warnings: [], notes: [] });
  if (!existsSync(root)) return refused('it does not exist');
  if (!isDataset(root) && isDataset(join(root, 'shard_0000')))
    return refused('it is a folder of shards: merge takes it as --shards-dir, and the other commands take shard_*');
  const findings = new Findings(root, signal);
  const info = await findings.reading(join(root, META.info), () => readInfo(root));
  const dataset = info && (await describe(root, info, { findings, readsAll, becomesVideo, signal }));
  const errors = findings.list('error').map(({ message }) => message);
  const warnings = findings.list('warning').map(({ message }) => message);
  return {
    root,
    info,
    dataset: errors.length === 0 ? dataset : undefined,
    errors,
    warnings,
    notes: findings.list('note'),
  };
}
