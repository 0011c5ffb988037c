// Makes a table that goes to a stream as it comes, or into the report. There is nothing to resume.
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { mapAhead } from '../../io/concurrency.js';
import { describeError, errorCode, RefusedError } from '../../io/errors.js';
import { ignoreInputFault } from '../../io/faults.js';
import { explainFull } from '../../io/fs/temp-folder.js';
import { locate } from '../../io/locations/index.js';
import { reportWithoutJob } from '../../job/run/report.js';
import { assertUnchanged } from '../../job/run/task.js';
import type { Failure, JobReport } from '../../job/types.js';
import { type Cells, writeTable } from '../../table/writer.js';
import { versionOfVideo, type Video } from '../sources/video.js';
import { Examiner } from './examiner.js';
import { type Entry, Findings } from './findings.js';
import { watch } from './kind.js';
import { type Counts, TableRows } from './rows.js';
import type { Outcome, TableCall } from './call.js';

/** Inputs are done out of turn, so that a long video holds up no worker. What waits for it is small. */
const INPUTS_AHEAD = 4096;

export async function tabulateWithoutJob(call: TableCall): Promise<Outcome> {
  const started = performance.now();
  const { subject, options, temp } = call;
  const { dryRun = false, signal } = options;
  let copies: string | undefined;
  const videos = await call.findInputs(() => (copies ??= temp.newFile()));
  const location = options.output === undefined ? undefined : locate(options.output);
  const output = location?.label ?? 'the report';
  const items = { total: videos.length, done: 0, alreadyDone: 0, failed: 0 };
  const failures: Failure[] = [];
  const rows: Cells[] = [];
  let summary: Counts | null = null;
  if (!dryRun) {
    const findings = new Findings(temp.newFile());
    const table = new TableRows(subject, findings, call.shape, options);
    const blocks = table.from(examineInOrder(call, videos, findings, items, failures));
    try {
      if (location) await writeTable(blocks, subject.columns, 'jsonl', await location.create());
      else for await (const block of blocks) for (const row of block) rows.push(row);
      summary = table.summary();
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof RefusedError || errorCode(error) === 'EPIPE') throw error;
      failures.push({ source: 'the table', cause: describeError(error) });
    }
  }
  return { ...reportWithoutJob(output, started, { dryRun, items, failures }), summary, ...(!location && { rows }) };
}

async function* examineInOrder(
  call: TableCall,
  videos: readonly Video[],
  findings: Findings,
  items: JobReport['items'],
  failures: Failure[],
): AsyncGenerator<Entry[]> {
  const { subject, settings, tuning, options, temp } = call;
  const stopping = new AbortController();
  const signal = AbortSignal.any([stopping.signal, ...(options.signal ? [options.signal] : [])]);
  const { onVideo } = watch(videos, call.executor, options).cache;
  const work = { subject, settings, tuning, findings, inputs: videos.length };
  const examiner = await Examiner.start({ ...work, signal, onNotice: options.onNotice, onVideo });
  const inFlight = pLimit(examiner.pool.inFlight);
  const examine = async (video: Video): Promise<Entry[]> => {
    try {
      signal.throwIfAborted();
      const { entries } = await examiner.examine(video, { scratch: temp.newFile(), file: 'all' });
      assertUnchanged(video, await versionOfVideo(video).catch(ignoreInputFault));
      call.noteBroken(entries);
      items.done++;
      return entries;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof RefusedError) throw error;
      items.failed = failures.push({ source: video.source, cause: describeError(explainFull(error, temp.parent)) });
      return [];
    }
  };
  try {
    const stop = (): void => stopping.abort();
    yield* mapAhead(Readable.from(videos), INPUTS_AHEAD, (video: Video) => inFlight(examine, video), stop);
  } finally {
    await examiner.pool.close();
  }
}
