// Makes a table in a file, as a job.
import { removeIfEmpty, removeTree } from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import { runJob } from '../../job/run/run.js';
import { chooseJobFolder, paths } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';
import type { JobReport } from '../../job/types.js';
import { isStream } from '../sources/video.js';
import { probeKind, shotsKind, tableItem, watch, WRITTEN_BUT } from './kind.js';
import { lastWritten } from './table-phase.js';
import type { Outcome, TableCall } from './call.js';

export const isSubmitted = ({ slurm }: JobReport): boolean => slurm !== undefined && !slurm.hasEnded;

export async function tabulateAsJob(call: TableCall, output: string): Promise<Outcome> {
  const { subject, options, executor, tuning, settings, inputs } = call;
  const kind = subject.name === 'probe' ? probeKind : shotsKind;
  const folder = chooseJobFolder(kind, output, options);
  let copies: string | undefined;
  try {
    const videos = await call.findInputs(
      () => (copies ??= options.dryRun ? call.temp.newFile() : paths.copies(folder)),
    );
    const needsStdin = videos.some((video) => isStream(video) && locate(video.data.name).isStdio) || undefined;
    const progress = watch(videos, executor, options);
    const table = tableItem(call.shape);
    const onNotice = (message: string): void =>
      message.startsWith(`failed: ${table.source}:`) ? undefined : options.onNotice?.(message); // the report has it
    const counts = { done: 0, alreadyDone: 0 };
    let isWritten = false;
    const report = await runJob(
      {
        kind,
        folder,
        executor,
        spec: { output, settings, inputs, needsStdin, phases: [videos, [table]] },
        tuning,
        cache: progress.cache,
        onResult: (item, result, isEarlier) => {
          if (!('entries' in result)) return void (isWritten = true);
          if (isEarlier) progress.addEarlier(item);
          counts.done++;
          counts.alreadyDone += Number(isEarlier);
          call.noteBroken(result.entries);
        },
      },
      { ...options, onProgress: progress.onProgress, onNotice },
    );
    // The table is an item of the job, but the report counts only inputs.
    const failed = report.items.failed - Number(report.failures.some(({ source }) => source === table.source));
    const total = executor.at === 'share' && !options.dryRun ? counts.done + failed : videos.length;
    const earlier = Math.min(total, report.items.done);
    const items = { total, ...(options.dryRun ? { done: earlier, alreadyDone: earlier } : counts), failed };
    const lack = report.failures.find(({ source, cause }) => source === table.source && cause.startsWith(WRITTEN_BUT));
    const summary = (isWritten || lack) && !isSubmitted(report) ? lastWritten(openJob(folder)!)!.summary : null;
    // Only a share does not list all the broken videos by name.
    const failures = report.failures.filter((one) => one !== lack || executor.at === 'share');
    return { ...report, items, failures, summary };
  } finally {
    if (copies && !options.dryRun && !openJob(folder)) {
      await removeTree(copies);
      removeIfEmpty(folder);
    }
  }
}
