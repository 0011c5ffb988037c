// The step that merges datasets and publishes the result. It is one item of a job, and resumes by file.
import { RefusedError } from '../../io/errors.js';
import { shortHash } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { JobReport, Run, Workspace } from '../../job/types.js';
import type { Dataset, Episode, SourceFile } from '../format/dataset.js';
import { type MergePlan, type Packing, planMerge } from '../merge/plan.js';
import { buildDataset } from './build.js';
import { publishDataset, workFolder } from './output.js';
import { homeOf } from './publication.js';
import type { Workers } from './workers.js';

/** A job's report, with what its dataset holds. */
export interface DatasetReport extends JobReport {
  episodes: number;
  frames: number;
}

export const totalsOf = (datasets: readonly Dataset[]): Pick<DatasetReport, 'episodes' | 'frames'> => ({
  episodes: datasets.reduce((sum, { info }) => sum + info.total_episodes, 0),
  frames: datasets.reduce((sum, { info }) => sum + info.total_frames, 0),
});

/** Changes when any of the datasets does. */
export function versionOfDatasets(datasets: readonly Dataset[]): string {
  const versions = datasets.map(({ root, info, tasks, carriedStats, extras, episodes, unchecked }) => {
    const videos = ({ clips }: Episode): SourceFile[] => Object.values(clips).map(({ file }) => file);
    const files = new Set(episodes.flatMap((episode) => [episode.data, episode.listed.file, ...videos(episode)]));
    const fileVersions = unchecked?.fileVersions ?? [...files].map(({ version }) => version);
    return shortHash(JSON.stringify([root, info, tasks, carriedStats, extras, fileVersions]));
  });
  return shortHash(versions.join());
}

export function planLoadable(datasets: readonly Dataset[], packing: Packing): MergePlan {
  const plan = planMerge(datasets, packing);
  const names = [...plan.data.keys()];
  if (names.some((name, i) => i > 0 && name < names[i - 1])) {
    throw new RefusedError(
      `with ${names.length} data files a number would have four digits, and the loader would read them out of order; change --chunks-size or --data-files-size-in-mb`,
    );
  }
  return plan;
}

export async function mergeAndPublish(
  plan: MergePlan,
  version: string,
  workers: Workers,
  workspace: Workspace,
  run: Run,
): Promise<void> {
  const { job } = run;
  const built = workFolder(job, 'dataset');
  const files = await buildDataset(plan, built, {
    workers,
    workspace,
    records: new ResultRecords(job.folder),
    onFile: (done, total) => run.onProgress?.({ unit: 'files', done, failed: 0, total }),
  });
  run.signal?.throwIfAborted();
  await publishDataset(homeOf(job), built, { version, files }, workspace);
}
