// One run of ffmpeg, whose log is read line by line.
import { createInterface } from 'node:readline';
import { badInput } from '../../../io/faults.js';
import { startChild } from '../../../io/process/child.js';
import { Complaints } from '../../complaints.js';
import { type Ffmpeg, ffmpegError } from '../../ffmpeg.js';
import type { SoundTools } from '../types.js';

export type PipeSoundTools = SoundTools & { ffmpeg: Ffmpeg };

export const words = (text: string): string[] => text.split(' ');

/** Clips that share a start of ffmpeg. Each may open the video again, and hold its index in memory. */
const CLIPS_PER_RUN = 8;

export const batchesOf = <Clip>(clips: readonly Clip[]): Clip[][] =>
  Array.from({ length: Math.ceil(clips.length / CLIPS_PER_RUN) }, (_, i) =>
    clips.slice(i * CLIPS_PER_RUN, (i + 1) * CLIPS_PER_RUN),
  );

/** Keeps an output from echoing its input's tags. */
export const NO_TAGS = '-map_metadata -1 -map_chapters -1';

const FLAGS = words('-hide_banner -nostdin -nostats -y -loglevel repeat+level+info -filter_threads 1');
const ERROR = /^(?:\[[^\]]* @ [^\]]*\] )*\[(?:error|fatal|panic)\] (.*)/;

/** Each gives true when it has all that it needs, which ends the run. */
interface Listeners {
  onLine?: (line: string) => boolean | void;
  /** Only the lines after the inputs' names and tags, which could pass for anything. Threads write into each other's. */
  onWork?: (line: string) => boolean | void;
  onBytes?: (bytes: Buffer) => boolean | void;
}

/** Gives ffmpeg's words if it gave up on its input. Any other failure is thrown. */
export async function runFfmpeg(
  { ffmpeg, stallSeconds, signal, onProgress }: PipeSoundTools,
  args: readonly string[],
  { onLine, onWork, onBytes }: Listeners = {},
): Promise<string | undefined> {
  signal.throwIfAborted();
  const env = { ...process.env, AV_LOG_FORCE_NOCOLOR: '1' };
  const child = startChild(ffmpeg.path, [...FLAGS, ...args], { stdio: ['ignore', 'pipe', 'pipe'], env });
  let stopped: { error?: unknown } | undefined;
  const stop = (error?: unknown): void => {
    stopped ??= { error };
    child.kill();
  };
  const stall = (): void => stop(badInput(`ffmpeg made no progress for ${stallSeconds} s and was killed`, 'STALLED'));
  const timer = setTimeout(stall, stallSeconds * 1000);
  const abort = (): void => stop(signal.reason);
  signal.addEventListener('abort', abort);
  const hear = (listen: () => boolean | void): void => {
    if (stopped) return;
    timer.refresh();
    onProgress();
    try {
      if (listen()) stop();
    } catch (error) {
      stop(error);
    }
  };
  let isWorking = false;
  const complaints = new Complaints();
  const { stdout, stderr } = child.process;
  stdout?.on('data', (bytes: Buffer) => hear(() => onBytes?.(bytes)));
  if (stderr)
    createInterface({ input: stderr }).on('line', (line) => {
      const error = ERROR.exec(line)?.[1];
      if (error) complaints.add('error', error);
      hear(() => onLine?.(line) || (isWorking && onWork?.(line)));
      isWorking ||= line === '[info] Stream mapping:';
    });
  const closed = [stdout, stderr].map(
    (stream) => new Promise((resolve) => stream?.on('close', resolve).on('error', resolve) ?? resolve(undefined)),
  );
  const [failure] = await Promise.all([child.ended, ...closed]);
  clearTimeout(timer);
  signal.removeEventListener('abort', abort);
  if (stopped?.error) throw stopped.error;
  if (stopped || !failure) return undefined;
  // 255 is a signal, and 126 to 159 come from a shell. Any other status can be the low byte of an error about the data.
  const { status = 255 } = failure;
  const said = complaints.errors.join('; ');
  if (status === 255 || (status >= 126 && status < 160) || complaints.shortage || !said)
    throw ffmpegError(failure, said);
  return said;
}
