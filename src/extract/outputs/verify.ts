// Checks a frame tree, against its job's journal if it has one.
import { realpathSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { paths, recordsOf } from '../../job/store/folder.js';
import { type Histories, readAllJournals } from '../../job/store/journal.js';
import { type JobLocator, locateJob } from '../../job/store/locate.js';
import { openJob } from '../../job/store/open.js';
import { readPhase } from '../../job/store/plan.js';
import type { VideoOutcome } from '../workers/service.js';
import { checkFrames, describeStrays, readTreeFolder } from './frame-tree.js';
import type { ItemResult } from '../report.js';
import { findStreamed } from './streamed-folders.js';
import { FILE, isStream, type Video, type VideoSource } from '../sources/video.js';

type TreeOptions = Control & Omit<JobLocator, 'job'> & { deep?: boolean };

function readRecords(
  root: string,
  { logsDir, jobName }: TreeOptions,
): { folder: string; planned: Video[]; histories: Histories } | undefined {
  let folder: string;
  try {
    folder = locateJob({ job: root, logsDir, jobName });
  } catch (error) {
    if (error instanceof RefusedError && logsDir === undefined) return undefined;
    throw error;
  }
  const job = openJob(folder);
  if (job?.plan.kind !== 'frames') return undefined;
  const histories = readAllJournals(paths.generation(job));
  // A stream that is done stands for its videos.
  const planned = readPhase<VideoSource>(job, 0).flatMap((video) => {
    const { owner, cause } = histories.get(video.id) ?? {};
    if (!isStream(video) || owner?.state !== 'done' || cause !== undefined) return [video];
    return (owner.result as ItemResult).parts.map((id) => ({ ...video, id, data: FILE }));
  });
  return { folder: recordsOf(job), planned, histories };
}

export async function checkFrameTree(
  root: string,
  options: TreeOptions,
): Promise<{ problems: string[]; warnings: string[]; videos: number; frames: number }> {
  const records = readRecords(root, options);
  const problems: string[] = [];
  const warnings: string[] = [];
  /** By video, the number of its first frame. */
  const starts = new Map<string, number>();
  let count = 0;

  const visit = async (folder: string, parents: readonly string[]): Promise<void> => {
    options.signal?.throwIfAborted();
    const id = relative(root, folder);
    const real = realpathSync(folder);
    const report = (words: string): void => void problems.push(id === '' ? words : `${id}: ${words}`);
    if (parents.includes(real)) return report('it is a link to a folder above it');
    const { frames, folders, others } = await readTreeFolder(folder);
    const record = records?.histories.get(id)?.owner;
    const recorded =
      (records && findStreamed(records.folder, id)) ??
      (record?.state === 'done' ? (record.result as VideoOutcome) : undefined);
    const isVideo = recorded !== undefined || folders.length === 0 || (frames.length > folders.length && id !== '');
    const strays = [...others, ...(isVideo ? folders : frames.map(({ name }) => name))];
    if (strays.length > 0) report(describeStrays(strays));
    if (!isVideo) {
      for (const name of folders) await visit(join(folder, name), [...parents, real]);
      return;
    }
    if (frames.length === 0) report('it has no frames');
    else if (records && !recorded) report('the journal has no record of it');
    if (recorded?.damage) warnings.push(`${id}: its video was damaged, and is here only in part`);
    if (frames.length > 0)
      for (const words of await checkFrames(folder, frames, recorded, options.deep ?? false)) report(words);
    starts.set(id, frames[0]?.number);
    count += frames.length;
    options.onProgress?.({ unit: 'videos', done: starts.size, failed: 0, total: records?.planned.length });
  };
  await visit(root, []);

  for (const { id, source, data } of records?.planned.filter((video) => !starts.has(video.id)) ?? []) {
    const cause = records!.histories.get(id)?.cause;
    const words =
      data.kind === 'stream'
        ? `${source}: its job has not finished it`
        : `${id}: its job planned it, and it is not there`;
    problems.push(cause === undefined ? words : `${words} (${cause})`);
  }
  // With no record, only the other videos can show that the first frames are gone.
  const first = [...starts.values()].reduce((least, number) => (number < least ? number : least), Infinity);
  for (const [id, number] of records || first > 1 ? [] : starts)
    if (number > first) problems.push(`${id}: it starts at frame ${number}, and others at ${first}`);
  return { problems, warnings, videos: starts.size, frames: count };
}
