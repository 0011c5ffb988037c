// Tells whether one output is whole.
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { runProgram } from '../io/child.js';
import { describeError, errorCode } from '../io/errors.js';
import { readAt } from '../io/files.js';
import { type ArrayFacts, npyHeaderBytes, readNpyHeader } from './npy.js';
import { checkCrc, listZip, type ReadBytes, readMemberHead, type ZipMember } from './zip.js';

export interface CheckSettings {
  /** The array that every `.npz` must have. Without it, `codes` or else the first is described. */
  array?: string;
  deep?: boolean;
  /** A shell command, and the folder to run it in. */
  check?: { command: string; cwd: string };
}

export type Verdict =
  | { state: 'missing' }
  | { state: 'damaged'; cause: string }
  | { state: 'valid'; bytes: number; array?: ArrayFacts & { name: string } };

/** For the other formats, a file cut by a crash cannot be told from a whole one. */
export const isReadableFormat = (name: string): boolean => /\.np[yz]$/i.test(name);

const DEFAULT_ARRAY = 'codes';
const USUAL_HEADER_BYTES = 128;
/** One read covers a small file, and the first header of a large one. */
const head = Buffer.allocUnsafeSlow(16 << 10);

function readArray(readHead: (length: number) => Buffer, size: number): ArrayFacts {
  const start = readHead(USUAL_HEADER_BYTES);
  const length = npyHeaderBytes(start);
  return readNpyHeader(start.length >= length ? start : readHead(length), size);
}

function readNpz(
  read: ReadBytes,
  members: readonly ZipMember[],
  wanted: string | undefined,
): ArrayFacts & { name: string } {
  const arrays = members
    .filter(({ name }) => name.endsWith('.npy'))
    .map((member) => {
      try {
        return {
          name: member.name.slice(0, -4),
          ...readArray((length) => readMemberHead(read, member, length), member.size),
        };
      } catch (error) {
        throw new Error(`${member.name}: ${describeError(error)}`);
      }
    });
  const found =
    arrays.find(({ name }) => name === (wanted ?? DEFAULT_ARRAY)) ?? (wanted === undefined ? arrays.at(0) : undefined);
  if (!found) throw new Error(wanted === undefined ? 'it holds no array' : `it has no array "${wanted}"`);
  return found;
}

async function checkContent(fd: number, path: string, { array, deep }: CheckSettings): Promise<Verdict> {
  const stats = fstatSync(fd);
  const { size: bytes } = stats;
  if (!stats.isFile() || bytes === 0) throw new Error(stats.isFile() ? 'it is empty' : 'it is not a file');
  if (!isReadableFormat(path)) return { state: 'valid', bytes };
  const filled = readSync(fd, head, 0, head.length, 0);
  const read: ReadBytes = (position, length) =>
    position + length <= filled || filled === bytes
      ? head.subarray(Math.min(position, filled), Math.min(position + length, filled))
      : readAt(fd, position, length);
  if (/y$/i.test(path))
    return { state: 'valid', bytes, array: { name: '', ...readArray((length) => read(0, length), bytes) } };
  const members = listZip(read, bytes);
  const verdict: Verdict = { state: 'valid', bytes, array: readNpz(read, members, array) };
  // `head` is shared, so nothing may use it after a wait.
  if (deep) for (const member of members) await checkCrc((position, length) => readAt(fd, position, length), member);
  return verdict;
}

/** The path is an argument of the shell, never a part of its text. */
async function runCheck(
  { command, cwd }: NonNullable<CheckSettings['check']>,
  path: string,
): Promise<string | undefined> {
  const filled = command.replace(/(['"]?)\{(?:path)?\}\1/g, () => '"$1"');
  const { failure, stderr } = await runProgram(
    '/bin/sh',
    ['-c', /\$\{?1/.test(filled) ? filled : `${filled} "$1"`, 'check', path],
    { cwd },
  );
  // Calling every output damaged would have them all redone.
  if (/status 12[67]|killed|cannot start|not installed/.test(failure ?? ''))
    throw new Error(`--check ${failure} on ${path}: ${stderr}`);
  return failure && `--check ${failure}${stderr && `: ${stderr.split('\n').at(-1)}`}`;
}

/** Throws only for trouble that says nothing about the file's content. */
export async function checkOutput(path: string, settings: CheckSettings): Promise<Verdict> {
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'ENAMETOOLONG'].includes(errorCode(error) ?? '')) return { state: 'missing' };
    throw error;
  }
  let verdict: Verdict;
  try {
    verdict = await checkContent(fd, path, settings);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).syscall) throw Object.assign(error as Error, { path });
    return {
      state: 'damaged',
      cause: error instanceof RangeError ? 'its zip directory is damaged' : describeError(error),
    };
  } finally {
    closeSync(fd);
  }
  const cause = settings.check && (await runCheck(settings.check, path));
  return cause ? { state: 'damaged', cause } : verdict;
}
