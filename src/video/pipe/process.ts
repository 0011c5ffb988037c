// One ffmpeg process: frames are announced on its stderr, and their pixels come on its stdout.
import type { Readable } from 'node:stream';
import { type Child, startChild } from '../../io/process/child.js';
import { badInput, type ChildFailure, type Fault } from '../../io/faults.js';
import { KEEP_MEMORY } from '../../io/pool/helpers.js';
import { type Conversion, type ImageTarget, planConversion } from '../convert/conversion.js';
import type { Pixels } from '../decoder.js';
import { type Ffmpeg, ffmpegError, RELEASE } from '../ffmpeg.js';
import { filtersFor } from '../convert/filters.js';
import type { Picture } from '../convert/picture.js';
import { FfmpegLog, type FrameInfo } from './log.js';

export interface PipeTools {
  ffmpeg: Ffmpeg;
  stallSeconds: number;
  signal: AbortSignal;
  canToneMap(): Promise<boolean>;
}

/** The pixels that an ffmpeg is to send. */
interface PipeOutput {
  conversion: Conversion;
  filters: string[];
}

/** The output for a video that starts like `first`. With `varies`, later pictures may differ from it. */
export async function planOutput(
  tools: PipeTools,
  first: Picture,
  target: ImageTarget,
  varies: boolean,
): Promise<PipeOutput> {
  const toneMaps = first.hdr !== undefined && target.image.toneMap && (await tools.canToneMap());
  const conversion = planConversion(varies ? undefined : first, first, target, toneMaps);
  return { conversion, filters: filtersFor(conversion, first, varies) };
}

/** Room for one frame, as ffmpeg lays it out. */
function frameBuffer(conversion: Conversion): { bytes: Buffer; pixels: Pixels } {
  const { width, height } = conversion;
  const chroma = [Math.ceil(width / 2), Math.ceil(height / 2)];
  const sides = conversion.pixels === 'rgb' ? [[3 * width, height]] : [[width, height], chroma, chroma];
  const bytes = Buffer.allocUnsafeSlow(sides.reduce((sum, [stride, rows]) => sum + stride * rows, 0));
  let at = 0;
  const planes = sides.map(([stride, rows]) => bytes.subarray(at, (at += stride * rows)));
  return { bytes, pixels: { conversion, planes, strides: sides.map(([stride]) => stride), handle: bytes } };
}

export const roughness = (target: ImageTarget | undefined): string[] =>
  target?.isRough ? ['-skip_loop_filter', 'all'] : [];

/** showinfo would print an encoder's signature with a system call for each byte. It is side data of type 20. */
export const SHOW_INFO = 'sidedata=mode=delete:type=20,showinfo=checksum=0';

function decoderArguments(ffmpeg: Ffmpeg, input: readonly string[], filters: readonly string[]): string[] {
  const words = (text: string): string[] => text.split(' ');
  return [
    ...words('-hide_banner -nostdin -nostats -loglevel repeat+level+info -filter_threads 1 -threads 1'),
    // A change of size would otherwise rebuild the filters, and restart their frame count.
    ...words('-an -sn -dn -reinit_filter 0'),
    ...(ffmpeg.libraryVersion >= RELEASE['7.1'] ? words('-apply_cropping codec') : []),
    ...input,
    // The output's timestamps are renumbered because repeated ones would stop it.
    '-vf',
    [...filters, 'settb=1/25', 'setpts=N'].join(','),
    ...words(`-map 0:V:0 ${ffmpeg.libraryVersion >= RELEASE['5.1'] ? '-fps_mode' : '-vsync'} passthrough`),
    ...words('-map_metadata -1 -map_chapters -1 -enc_time_base 1/25 -threads 1'),
    ...words('-f rawvideo -avioflags direct -flush_packets 1 pipe:1'),
  ];
}

/**
 * ffmpeg exits with 255 on a signal, and a shell around it with 126 to 159 if it cannot start or is killed. Any other
 * status can mean bad data: since release 6.1 it is the low byte of the error, such as 183.
 */
function gaveUpOnInput({ status }: ChildFailure, log: FfmpegLog): boolean {
  if (status === undefined || status === 255 || (status >= 126 && status < 160)) return false;
  return log.hasErrors && !log.hasShortage;
}

export class FfmpegProcess {
  readonly log = new FfmpegLog();
  /** Settles when the process has ended: undefined for success, otherwise what went wrong. */
  readonly ended: Promise<Fault | undefined>;
  hasStalled = false;
  private readonly child: Child;
  private readonly output: Readable | null;
  private readonly frame: ReturnType<typeof frameBuffer> | undefined;
  private readonly pixels: Buffer;
  private filled = 0;
  private isHandedOut = false;
  private outputClosed = false;
  private logClosed = false;
  private isAwaited = false;
  private wake: (() => void) | undefined;
  private readonly stallTimer: NodeJS.Timeout;

  /** `input` ends in `-i` and a name. `filters` hold one `showinfo`. Without an `output`, no pixels come. */
  constructor(tools: PipeTools, input: readonly string[], filters: readonly string[], output: PipeOutput | undefined) {
    tools.signal.throwIfAborted();
    this.frame = output && frameBuffer(output.conversion);
    this.pixels = this.frame?.bytes ?? Buffer.alloc(1);
    const args = decoderArguments(tools.ffmpeg, input, [...filters, ...(output?.filters ?? ['select=0'])]);
    const env = { ...KEEP_MEMORY, ...process.env, AV_LOG_FORCE_NOCOLOR: '1' };
    this.child = startChild(tools.ffmpeg.path, args, { stdio: 'pipe', env });
    const { stdin, stdout, stderr } = this.child.process;
    this.output = stdout?.on('data', (chunk: Buffer) => this.copy(chunk)) ?? null;
    const ignore = (): void => undefined; // the exit status tells why a pipe broke
    stdin?.on('error', ignore);
    this.output?.on('error', ignore).on('close', () => {
      this.outputClosed = true;
      this.progress();
    });
    stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.log.push(text);
      if (this.log.frames.length > 0) this.progress();
    });
    const logEnded = new Promise((resolve) => stderr?.on('error', ignore).on('close', resolve) ?? resolve(undefined));
    const abort = (): void => this.child.kill();
    tools.signal.addEventListener('abort', abort);
    this.stallTimer = setTimeout(() => this.onStall(), tools.stallSeconds * 1000).unref();
    this.ended = Promise.all([this.child.ended, logEnded]).then(([failure]) => {
      tools.signal.removeEventListener('abort', abort);
      clearTimeout(this.stallTimer);
      this.logClosed = true;
      this.outputClosed ||= !this.output;
      this.progress();
      if (this.hasStalled) return badInput(`ffmpeg made no progress for ${tools.stallSeconds} s and was killed`).fault;
      return (
        failure && { ...ffmpegError(failure).fault, blame: gaveUpOnInput(failure, this.log) ? 'input' : 'machine' }
      );
    });
  }

  /** Resolves when there is room for more. */
  async write(bytes: Uint8Array): Promise<void> {
    const { stdin } = this.child.process;
    if (!stdin?.writable) throw new Error('ffmpeg stopped reading');
    await new Promise<void>((resolve) => {
      stdin.write(bytes, () => resolve());
    });
    this.stallTimer.refresh();
  }

  endInput(): void {
    this.child.process.stdin?.end();
  }

  /** Undefined once the process has ended. */
  async nextFrame(): Promise<FrameInfo | undefined> {
    this.release();
    await this.until(() => this.log.frames.length > 0 || this.logClosed);
    return this.log.frames.shift();
  }

  /** The next frame's pixels, valid until the next call of any method. Undefined if the output ended first. */
  async nextPixels(): Promise<Pixels | undefined> {
    this.release();
    await this.until(() => this.filled === this.pixels.length || this.outputClosed);
    this.isHandedOut = this.filled === this.pixels.length;
    return this.isHandedOut ? this.frame?.pixels : undefined;
  }

  /** Waits for the end of the output, and gives whether there were bytes that belong to no frame. */
  async hasLeftovers(): Promise<boolean> {
    await this.nextPixels();
    return this.filled > 0;
  }

  /** Kills the process, if it still runs, and waits until it is gone. */
  async stop(): Promise<void> {
    this.child.kill();
    this.output?.destroy();
    this.child.process.stdin?.destroy();
    await this.ended;
  }

  private copy(chunk: Buffer): void {
    const count = chunk.copy(this.pixels, this.filled);
    if ((this.filled += count) < this.pixels.length) return;
    this.progress();
    this.output!.pause();
    if (count < chunk.length) this.output!.unshift(chunk.subarray(count));
  }

  private release(): void {
    if (!this.isHandedOut) return;
    this.isHandedOut = false;
    this.filled = 0;
    this.output?.resume();
  }

  private async until(isReady: () => boolean): Promise<void> {
    if (isReady()) return;
    this.stallTimer.refresh();
    this.isAwaited = true;
    while (!isReady()) await new Promise<void>((resolve) => (this.wake = resolve));
    this.isAwaited = false;
  }

  private progress(): void {
    this.wake?.();
    this.wake = undefined;
  }

  private onStall(): void {
    if (!this.isAwaited) return; // nobody is waiting: it is idle, not stuck
    this.hasStalled = true;
    this.child.kill();
  }
}
