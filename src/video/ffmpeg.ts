// Finds the ffmpeg program and learns what it can do.
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { locateProgram, runProgram } from '../io/process/child.js';
import { RefusedError } from '../io/errors.js';
import { childError, type ChildFailure, describeChildFailure, FaultError } from '../io/faults.js';
import { fileVersion } from '../io/fs/files.js';

export interface Ffmpeg {
  path: string;
  foundBy: '--ffmpeg' | 'SHARDMILL_FFMPEG' | 'PATH' | 'ffmpeg-static';
  version: string;
  /** libavformat's major version times 1000, plus its minor. Builds from git have no release number, but have this. */
  libraryVersion: number;
}

/** The `libraryVersion` of the releases that changed something we use. */
export const RELEASE = { '4.4': 58_076, '5.1': 59_027, '7.1': 61_007 };

const FIX =
  'install it (apt-get install ffmpeg, brew install ffmpeg, or conda install -c conda-forge ffmpeg), ' +
  'or name it with --ffmpeg or SHARDMILL_FFMPEG';

function staticBuild(): string | undefined {
  try {
    return locateProgram(createRequire(import.meta.url)('ffmpeg-static') as string);
  } catch {
    return undefined;
  }
}

/** Whether none is named, and none is there. */
export const isFfmpegAbsent = (flag: string | undefined): boolean =>
  !(flag ?? process.env.SHARDMILL_FFMPEG) && !locateProgram('ffmpeg') && !staticBuild();

function choose(flag: string | undefined): Pick<Ffmpeg, 'path' | 'foundBy'> {
  const named = flag ?? process.env.SHARDMILL_FFMPEG;
  if (named) {
    const foundBy = flag ? '--ffmpeg' : 'SHARDMILL_FFMPEG';
    const path = locateProgram(named);
    if (!path) throw new RefusedError(`${foundBy} names ${named}, which is not a program that can be run`);
    return { path, foundBy };
  }
  const onPath = locateProgram('ffmpeg');
  const path = onPath ?? staticBuild();
  if (!path) throw new RefusedError(`ffmpeg was not found: ${FIX}`);
  return { path, foundBy: onPath ? 'PATH' : 'ffmpeg-static' };
}

/** Each program's version, by its path and file version. Asking again would cost a start of ffmpeg. */
const known = new Map<string, Ffmpeg>();

/** The ffmpeg to use. Refuses if there is none that works. */
export async function findFfmpeg(flag?: string): Promise<Ffmpeg> {
  const { path, foundBy } = choose(flag);
  const key = `${foundBy} ${path} ${fileVersion(statSync(path))}`;
  if (known.has(key)) return known.get(key)!;
  const { failure, stdout, stderr } = await runProgram(path, ['-version'], { timeoutSeconds: 60 });
  const library = /^libavformat\s+(\d+)\.\s*(\d+)/m.exec(stdout);
  const version = /^ffmpeg version (\S+)/m.exec(stdout)?.[1];
  if (failure || !library || !version) {
    throw new RefusedError(
      `${path} ${failure ? describeChildFailure(failure) : 'is not ffmpeg'}${stderr && ` (${stderr})`}: ${FIX}`,
    );
  }
  const libraryVersion = Number(library[1]) * 1000 + Number(library[2]);
  if (libraryVersion < RELEASE['4.4']) throw new RefusedError(`${path} is ffmpeg ${version}; 4.4 is the least: ${FIX}`);
  known.set(key, { foundBy, path, version, libraryVersion });
  return known.get(key)!;
}

/** A failure of ffmpeg that says nothing about a video. */
export function ffmpegError(child: ChildFailure, complaint = ''): FaultError {
  return new FaultError({ ...childError('ffmpeg', child, complaint).fault, blame: 'machine' });
}

/** The video codecs that this ffmpeg decodes. */
export async function listDecoders(ffmpeg: Ffmpeg): Promise<string[]> {
  const { stdout } = await runProgram(ffmpeg.path, ['-hide_banner', '-codecs']);
  return [...stdout.matchAll(/^ D.V\S* (\w+)/gm)].map((match) => match[1]);
}

export async function hasEncoder({ path }: Ffmpeg, name: string): Promise<boolean> {
  const { failure, stdout } = await runProgram(path, ['-hide_banner', '-encoders']);
  if (failure) throw new RefusedError(`${path} ${describeChildFailure(failure)}`);
  return stdout.includes(` ${name} `);
}

/** Whether this ffmpeg has the filters that turn HDR into SDR. */
export async function canToneMap(ffmpeg: Ffmpeg): Promise<boolean> {
  const { failure, stdout } = await runProgram(ffmpeg.path, ['-hide_banner', '-filters']);
  if (failure) throw ffmpegError(failure);
  return stdout.includes(' zscale ') && stdout.includes(' tonemap ');
}
