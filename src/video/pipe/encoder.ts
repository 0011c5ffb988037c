// Encodes pictures with an ffmpeg that reads them from a pipe.
import { writeTo } from '../../io/bytes/chunks.js';
import { KEEP_MEMORY } from '../../io/pool/helpers.js';
import { readTail, startChild } from '../../io/process/child.js';
import { urlOf } from '../decoder.js';
import { encoderOptions, ENCODERS, type EncoderTask, rateFor, type VideoEncoder } from '../encode/encoder.js';
import { ffmpegError, RELEASE } from '../ffmpeg.js';
import type { PipeTools } from './process.js';

function encoderArguments(task: EncoderTask, isOld: boolean): string[] {
  const { path, encoding, input, filters } = task;
  const { primaries, transfer, matrix } = task.colours;
  const { num, den } = rateFor(task);
  // Frames that lack the encoder's tags would be converted to them.
  const tags = `setparams=range=tv:color_primaries=${primaries}:color_trc=${transfer}:colorspace=${matrix}`;
  const words = [
    '-v error -y -progress pipe:1 -filter_threads 1',
    `-f rawvideo -pix_fmt yuv420p -s ${input.width}x${input.height} -framerate ${num}/${den} -threads 1 -i pipe:0`,
    `-vf ${[...filters, 'setsar=1', tags].join()} ${isOld ? '-vsync' : '-fps_mode'} passthrough`,
    `-c:v ${ENCODERS[encoding.codec]} -threads 1 -pix_fmt yuv420p`,
    `-color_range tv -color_primaries ${primaries} -color_trc ${transfer} -colorspace ${matrix}`,
    ...(encoding.codec === 'hevc' ? ['-tag:v hvc1'] : []),
  ].flatMap((part) => part.split(' '));
  const options = Object.entries(encoderOptions(task, isOld)).flatMap(([name, value]) => [`-${name}`, value]);
  return [...words, ...options, '-f', 'mp4', urlOf(path)];
}

export function startPipeEncoder({ ffmpeg, signal, stallSeconds }: PipeTools, task: EncoderTask): VideoEncoder {
  signal.throwIfAborted();
  const env = { ...KEEP_MEMORY, ...process.env, SVT_LOG: '1' };
  const args = encoderArguments(task, ffmpeg.libraryVersion < RELEASE['5.1']);
  const child = startChild(ffmpeg.path, args, { stdio: 'pipe', env });
  const stdin = child.process.stdin?.on('error', () => undefined); // the exit status tells why a pipe broke
  const complaint = readTail(child.process.stderr);
  const kill = (): void => child.kill();
  signal.addEventListener('abort', kill);
  let timer: NodeJS.Timeout | undefined;
  let hasStalled = false;
  child.process.stdout?.on('data', () => timer?.refresh());

  async function watched<T>(waiting: Promise<T>): Promise<T> {
    timer = setTimeout(() => {
      hasStalled = true;
      kill();
    }, stallSeconds * 1000);
    return waiting.finally(() => {
      clearTimeout(timer);
      timer = undefined;
    });
  }

  async function fail(): Promise<never> {
    const failure = await child.ended;
    if (hasStalled) throw new Error(`ffmpeg encoded nothing for ${stallSeconds} s and was killed`);
    const words = (await complaint).trim().split('\n').slice(0, 3).join(' / ');
    throw failure ? ffmpegError(failure, words) : new Error(`ffmpeg stopped reading: ${words}`);
  }

  return {
    write(pixels) {
      return watched(stdin ? writeTo(stdin, pixels.handle as Buffer).catch(fail) : fail());
    },
    async finish() {
      stdin?.end();
      if (await watched(child.ended)) await fail();
    },
    async close() {
      signal.removeEventListener('abort', kill);
      kill();
      await child.ended;
    },
  };
}
