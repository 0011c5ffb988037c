// One ffmpeg process: frames are announced on its stderr, and their pixels come on its stdout.
import { closeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { type Child, startChild } from '../io/child.js';
import { badInput, type ChildFailure, type Fault } from '../io/faults.js';
import type { Addon } from './addon.js';
import { DecoderLog, type FrameInfo } from './decoder-log.js';
import { type Ffmpeg, ffmpegError, RELEASE } from './ffmpeg.js';

/** What every decoder of a run is started with. */
export interface DecoderTools {
  ffmpeg: Ffmpeg;
  addon: Addon | undefined;
  stallSeconds: number;
  signal: AbortSignal;
}

export interface DecoderJob {
  /** Options for the input, then `-i` and its name. */
  input: string[];
  /** Must hold one `showinfo`. */
  filters: string[];
  frameBytes: number;
}

/** showinfo would print an encoder's signature with a system call for each byte. It is side data of type 20. */
export const SHOW_INFO = 'sidedata=mode=delete:type=20,showinfo=checksum=0';

// glibc would hand each frame-sized block back to the kernel, and fault it in again page by page for the next frame.
const KEEP_MEMORY = { MALLOC_MMAP_THRESHOLD_: String(32 << 20), MALLOC_TRIM_THRESHOLD_: String(256 << 20) };

function decoderArguments(ffmpeg: Ffmpeg, { input, filters }: DecoderJob): string[] {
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
function gaveUpOnInput({ status }: ChildFailure, log: DecoderLog): boolean {
  if (status === undefined || status === 255 || (status >= 126 && status < 160)) return false;
  return log.errors.length > 0 && !log.hasShortage;
}

export class Decoder {
  readonly log = new DecoderLog();
  /** Settles when the process has ended: undefined for success, otherwise what went wrong. */
  readonly ended: Promise<Fault | undefined>;
  private readonly child: Child;
  /** The pixels come through the addon if there is one, and else through a stream. */
  private pipe: { fd: number; addon: Addon } | undefined;
  private readonly output: Readable | null;
  private readonly pixels: Buffer;
  private filled = 0;
  private isHandedOut = false;
  private outputClosed = false;
  private logClosed = false;
  private stalled = false;
  private isAwaited = false;
  private wake: (() => void) | undefined;
  private readonly stallTimer: NodeJS.Timeout;

  constructor(tools: DecoderTools, job: DecoderJob) {
    tools.signal.throwIfAborted();
    this.pixels = Buffer.allocUnsafeSlow(job.frameBytes);
    const pipe = tools.addon?.openPipe();
    this.child = startChild(tools.ffmpeg.path, decoderArguments(tools.ffmpeg, job), {
      stdio: ['pipe', pipe?.[1] ?? 'pipe', 'pipe'],
      env: { ...KEEP_MEMORY, ...process.env, AV_LOG_FORCE_NOCOLOR: '1' },
    });
    const { stdin, stdout, stderr } = this.child.process;
    if (pipe) closeSync(pipe[1]);
    this.pipe = pipe && { fd: pipe[0], addon: tools.addon! };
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
      this.outputClosed ||= !this.output && !this.pipe;
      this.progress();
      if (this.stalled) return badInput(`ffmpeg made no progress for ${tools.stallSeconds} s and was killed`).fault;
      return (
        failure && { ...ffmpegError(failure).fault, blame: gaveUpOnInput(failure, this.log) ? 'input' : 'machine' }
      );
    });
  }

  get isAlive(): boolean {
    return !this.logClosed;
  }

  get hasStalled(): boolean {
    return this.stalled;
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

  /** Undefined once the process has ended. If the frame `hasPixels`, waiting for those lets its log come in one piece. */
  async nextFrame(hasPixels = false): Promise<FrameInfo | undefined> {
    this.release();
    await this.until(() => this.log.frames.length > 0 || this.logClosed, hasPixels);
    return this.log.frames.shift();
  }

  /** The next frame's pixels, valid until the next call of any method. Undefined if the output ended first. */
  async nextPixels(): Promise<Buffer | undefined> {
    this.release();
    await this.until(() => this.filled === this.pixels.length || this.outputClosed, true);
    this.isHandedOut = this.filled === this.pixels.length;
    return this.isHandedOut ? this.pixels : undefined;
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
    this.closePipe();
    this.child.process.stdin?.destroy();
    await this.ended;
  }

  private closePipe(): void {
    if (!this.pipe) return;
    closeSync(this.pipe.fd);
    this.pipe = undefined;
    this.outputClosed = true;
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

  private async until(isReady: () => boolean, readsPixels: boolean): Promise<void> {
    if (isReady()) return;
    this.stallTimer.refresh();
    this.isAwaited = true;
    while (!isReady()) {
      if (readsPixels && this.pipe && this.filled < this.pixels.length) {
        // The kernel copies straight into the frame buffer. Between tries, the event loop serves ffmpeg's other pipes.
        const count = this.pipe.addon.receive(this.pipe.fd, this.pixels.subarray(this.filled));
        if (count < 0) this.closePipe();
        else this.filled += count;
        if (this.filled < this.pixels.length) await setImmediate();
      } else await new Promise<void>((resolve) => (this.wake = resolve));
    }
    this.isAwaited = false;
  }

  private progress(): void {
    this.wake?.();
    this.wake = undefined;
  }

  private onStall(): void {
    if (!this.isAwaited) return; // nobody is waiting: it is idle, not stuck
    this.stalled = true;
    this.child.kill();
  }
}
