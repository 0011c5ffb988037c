import { resolve } from 'node:path';
import { mapLimited } from '../io/concurrency.js';
import { RefusedError } from '../io/errors.js';
import { requestOf } from '../io/inputs.js';
import { type WithInputStreams, withStreams } from '../io/locations/stream.js';
import { chooseExecutor } from '../job/run/executor.js';
import { reportWithoutJob } from '../job/run/report.js';
import { shortHash } from '../job/store/folder.js';
import type { Failure, JobReport, Warning } from '../job/types.js';
import { VERIFY } from '../options/commands/inspect.js';
import { type CheckedOf, checkOptions, type OptionsOf, settingsOf } from '../options/table.js';
import { addIgnored, type Ignored, noneIgnored } from '../tar/batch/grouper.js';
import { inspectShards } from '../tar/inspect/inspection.js';
import { verifyKind } from '../tar/inspect/kinds.js';
import { type DataKind, kindOfFolder } from './data-kind.js';
import { findShardsToInspect } from './shards-to-inspect.js';

export type VerifyOptions = OptionsOf<typeof VERIFY>;
type CheckedVerify = CheckedOf<typeof VERIFY>;

export interface VerifyReport extends JobReport {
  /** What the inputs are. */
  kind: DataKind;
  /** The samples, if the inputs are shards. */
  samples: number;
  ignored: Ignored;
  /** The episodes, if they are datasets. */
  episodes: number;
  /** The videos, if they are frame trees or folders of clips. */
  videos: number;
  /** The frames of datasets, frame trees or clips. */
  frames: number;
  /** Oddities that do not fail the check. */
  warnings: Warning[];
}

/** What the check of one folder finds. */
type FolderCheck = Record<'problems' | 'warnings', string[]> &
  Partial<Pick<VerifyReport, 'episodes' | 'videos' | 'frames'>>;

const nothingFound = (): Omit<VerifyReport, keyof JobReport | 'kind'> => ({
  samples: 0,
  ignored: noneIgnored(),
  episodes: 0,
  videos: 0,
  frames: 0,
  warnings: [],
});

async function checkLerobot(root: string, { signal }: CheckedVerify): Promise<FolderCheck> {
  const { checkDataset } = await import('../lerobot/check/dataset.js');
  const { info, errors, warnings, notes } = await checkDataset({ root, readsAll: true }, signal);
  return {
    problems: [...errors, ...warnings],
    warnings: notes.map(({ message }) => message),
    episodes: info?.total_episodes,
    frames: info?.total_frames,
  };
}

async function verifyFolders(
  kind: VerifyReport['kind'],
  check: (root: string, options: CheckedVerify) => Promise<FolderCheck>,
  options: CheckedVerify,
): Promise<VerifyReport> {
  const started = performance.now();
  const { inputs = [], dryRun = false } = options;
  if (chooseExecutor(options).at !== 'here')
    throw new RefusedError('only tar shards are checked on a cluster; run this here, or under srun');
  const items = { total: inputs.length, done: 0, alreadyDone: 0, failed: 0 };
  const failures: Failure[] = [];
  const found = nothingFound();
  for (const source of dryRun ? [] : inputs) {
    const { problems, warnings, episodes = 0, videos = 0, frames = 0 } = await check(resolve(source), options);
    items[problems.length > 0 ? 'failed' : 'done']++;
    for (const cause of problems) failures.push({ source, cause });
    for (const message of warnings) found.warnings.push({ source, message });
    found.episodes += episodes;
    found.videos += videos;
    found.frames += frames;
  }
  return { ...reportWithoutJob(resolve(inputs[0]), started, { dryRun, items, failures }), kind, ...found };
}

/** Checks each shard, and that none is missing. */
async function verifyShards(options: CheckedVerify): Promise<VerifyReport> {
  const request = requestOf(options);
  const shards = await findShardsToInspect(request);
  const flags = settingsOf(VERIFY.options, options);
  // There is no output, so the job goes by what it was asked to check.
  const asked = [request.cwd, request.inputs, request.filelist, ...(Object.keys(flags).length > 0 ? [flags] : [])];
  const output = `check of ${shards[0].label} (${shortHash(JSON.stringify(asked))})`;
  const { report, findings, warnings } = await inspectShards(verifyKind, shards, { output, settings: flags }, options);
  const found = nothingFound();
  for (const { samples, ignored } of findings) {
    found.samples += samples;
    addIgnored(found.ignored, ignored);
  }
  found.warnings = warnings.map(({ source, cause }) => ({ source, message: cause }));
  return { kind: 'shards', ...found, ...report };
}

/** Checks tar shards, frame trees, folders of clips or LeRobot datasets, which it tells apart by what they hold. */
export function verify(options: WithInputStreams<VerifyOptions>): Promise<VerifyReport> {
  return withStreams(options, verifyData);
}

async function verifyData(given: VerifyOptions): Promise<VerifyReport> {
  const options = checkOptions(VERIFY, given);
  const kinds = new Set(await mapLimited(options.inputs ?? [], 1, kindOfFolder));
  if (options.filelist?.length) kinds.add('shards');
  if (kinds.size > 1)
    throw new RefusedError(
      `the inputs are of different kinds (${[...kinds].join(', ')}), or one does not exist; verify each kind apart`,
    );
  if (kinds.size > 0 && !kinds.has('shards') && (options.uniqueKeys || options.optional))
    throw new RefusedError('--unique-keys and --optional are for tar shards');
  if (kinds.has('frames'))
    return verifyFolders('frames', (await import('../extract/outputs/verify.js')).checkFrameTree, options);
  if (options.deep && (kinds.has('lerobot') || kinds.has('clips')))
    throw new RefusedError('--deep is for frame trees and tar shards');
  if (kinds.has('clips'))
    return verifyFolders('clips', (await import('../extract/clip-folder/verify.js')).checkClipFolder, options);
  if (kinds.has('lerobot')) return verifyFolders('lerobot', checkLerobot, options);
  return verifyShards(options);
}
