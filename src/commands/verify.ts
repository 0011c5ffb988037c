import { resolve } from 'node:path';
import { mapLimited } from '../io/concurrency.js';
import { RefusedError } from '../io/errors.js';
import type { JobReport } from '../job/types.js';
import { chooseVenue } from '../job/venue.js';
import { isDataset } from '../lerobot/info.js';
import type { Ignored } from '../tar/grouper.js';
import type { EachShardOptions } from './shards/each.js';
import { verifyShards } from './verify-shards.js';

export type VerifyOptions = EachShardOptions;

export interface VerifyReport extends JobReport {
  /** What the inputs are. */
  kind: 'shards' | 'lerobot';
  /** In shards. */
  samples: number;
  ignored: Ignored;
  /** In datasets. */
  episodes: number;
  frames: number;
  /** What is odd, and does no harm. */
  warnings: { source: string; message: string }[];
}

/** What the check of one folder finds. */
interface FolderCheck {
  problems: string[];
  warnings: string[];
  episodes?: number;
  frames: number;
}

const nothingFound = (): Omit<VerifyReport, keyof JobReport | 'kind'> => ({
  samples: 0,
  ignored: { dotFiles: 0, other: 0 },
  episodes: 0,
  frames: 0,
  warnings: [],
});

async function checkLerobot(root: string, { signal }: VerifyOptions): Promise<FolderCheck> {
  const { checkDataset } = await import('../lerobot/check.js');
  const { info, broken, flawed, odd } = await checkDataset({ root, readsAll: true }, signal);
  return {
    problems: [...broken, ...flawed],
    warnings: odd,
    episodes: info?.total_episodes,
    frames: info?.total_frames ?? 0,
  };
}

async function verifyFolders(
  kind: VerifyReport['kind'],
  check: (root: string, options: VerifyOptions) => Promise<FolderCheck>,
  options: VerifyOptions,
): Promise<VerifyReport> {
  const started = performance.now();
  const { inputs = [], dryRun = false } = options;
  if (chooseVenue(options).at !== 'here')
    throw new RefusedError('only tar shards are checked on a cluster; run this here, or under srun');
  const items = { total: inputs.length, done: 0, alreadyDone: 0, failed: 0 };
  const report: VerifyReport = {
    ok: true,
    dryRun,
    output: resolve(inputs[0]),
    jobDir: null,
    items,
    failures: [],
    seconds: 0,
    kind,
    ...nothingFound(),
  };
  await mapLimited(dryRun ? [] : inputs, 1, async (source) => {
    const { problems, warnings, episodes = 0, frames } = await check(resolve(source), options);
    items[problems.length > 0 ? 'failed' : 'done']++;
    for (const cause of problems) report.failures.push({ source, cause });
    for (const message of warnings) report.warnings.push({ source, message });
    report.episodes += episodes;
    report.frames += frames;
  });
  return { ...report, ok: items.failed === 0, seconds: Math.round(performance.now() - started) / 1000 };
}

/** Checks tar shards or LeRobot datasets, which it tells apart by what they hold. */
export async function verify(options: VerifyOptions): Promise<VerifyReport> {
  const inputs = options.filelist === undefined ? (options.inputs ?? []) : [];
  if (inputs.some(isDataset)) return verifyFolders('lerobot', checkLerobot, options);
  return { kind: 'shards', ...nothingFound(), ...(await verifyShards(options)) };
}
