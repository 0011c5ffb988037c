// Tells whether one output is whole.
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { runProgram } from '../../io/process/child.js';
import { errorCode } from '../../io/errors.js';
import { badInput, concerning, describeChildFailure, FaultError, faultOf } from '../../io/faults.js';
import { readAt } from '../../io/fs/files.js';
import type { RangeReader } from '../../io/bytes/ranges.js';
import { formatCheckFor } from './formats.js';
import { type ArrayFacts, npyHeaderBytes, readNpyHeader } from './npy.js';
import { checkCrc, listZip, readMemberHead, type ZipMember } from './zip.js';

export interface CheckSettings {
  /** The array that every `.npz` must have. Without it, `codes` or else the first is described. */
  array?: string;
  deep?: boolean;
  /** A shell command, or several that must all succeed, and the folder to run them in. */
  check?: { command: string | readonly string[]; cwd: string };
}

type NamedArray = ArrayFacts & { name: string };

export type Verdict =
  | { state: 'missing' }
  | { state: 'damaged'; cause: string }
  /** `mayBeCut` is set if nothing shows that it is whole. */
  | { state: 'valid'; bytes: number; mayBeCut?: boolean; array?: NamedArray };

export const isNumpyName = (name: string): boolean => /\.np[yz]$/i.test(name);

/** The array that is described if none is named. */
export const DEFAULT_ARRAY = 'codes';
const USUAL_HEADER_BYTES = 128;
/** The start of the file in hand. One read of it covers a small file, or the first header of a large one. */
const head = Buffer.allocUnsafeSlow(16 << 10);

function readArray(readHead: (length: number) => Buffer, size: number): ArrayFacts {
  const start = readHead(USUAL_HEADER_BYTES);
  const length = npyHeaderBytes(start);
  return readNpyHeader(start.length >= length ? start : readHead(length), size);
}

function readNpz(file: RangeReader, members: readonly ZipMember[], wanted: string | undefined): NamedArray {
  const arrays = members
    .filter(({ name }) => name.endsWith('.npy'))
    .map((member) => {
      try {
        const facts = readArray((length) => readMemberHead(file, member, length), member.size);
        return { name: member.name.slice(0, -4), ...facts };
      } catch (error) {
        throw error instanceof FaultError ? concerning(member.name, error) : error;
      }
    });
  const found =
    arrays.find(({ name }) => name === (wanted ?? DEFAULT_ARRAY)) ?? (wanted === undefined ? arrays.at(0) : undefined);
  if (!found) throw badInput(wanted === undefined ? 'it holds no array' : `it has no array "${wanted}"`);
  return found;
}

async function checkContent(fd: number, path: string, { array, deep, check }: CheckSettings): Promise<Verdict> {
  const stats = fstatSync(fd);
  const { size: bytes } = stats;
  if (!stats.isFile() || bytes === 0) throw badInput(stats.isFile() ? 'it is empty' : 'it is not a file');
  const checkFormat = formatCheckFor(path);
  if (!checkFormat && !isNumpyName(path)) return { state: 'valid', bytes, mayBeCut: !check };
  const filled = readSync(fd, head, 0, head.length, 0);
  const read: RangeReader['read'] = (position, length) =>
    position + length <= filled || filled === bytes
      ? head.subarray(Math.min(position, filled), Math.min(position + length, filled))
      : readAt(fd, position, length);
  const file = { size: bytes, read };
  if (checkFormat) return { state: 'valid', bytes, mayBeCut: !checkFormat(file) && !check };
  if (/y$/i.test(path))
    return { state: 'valid', bytes, array: { name: '', ...readArray((length) => read(0, length), bytes) } };
  const members = listZip(file);
  const verdict: Verdict = { state: 'valid', bytes, array: readNpz(file, members, array) };
  // Other checks overwrite `head` during a wait, so the CRCs are read from the file itself.
  if (deep)
    for (const member of members) await checkCrc({ size: bytes, read: (at, length) => readAt(fd, at, length) }, member);
  return verdict;
}

/** Gives why the output fails, or undefined. The path is an argument of the shell, never a part of its text. */
async function runCheck(command: string, cwd: string, path: string, signal?: AbortSignal): Promise<string | undefined> {
  const filled = command.replace(/(['"]?)\{(?:path)?\}\1/g, () => '"$1"');
  const script = /\$\{?1/.test(filled) ? filled : `${filled} "$1"`;
  const { failure, stderr } = await runProgram('/bin/sh', ['-c', script, 'check', path], { cwd, signal });
  signal?.throwIfAborted();
  if (!failure) return undefined;
  const message = `--check ${describeChildFailure(failure)}`;
  // A check that could not run, or was killed, gives no verdict. Taking that for damage would have every output redone.
  if ([undefined, 126, 127].includes(failure.status))
    throw new FaultError({ blame: 'machine', message: `${message} on ${path}: ${stderr}`, child: failure });
  return `${message}${stderr && `: ${stderr.split('\n').at(-1)}`}`;
}

/** Throws only for trouble that says nothing about the file's content. */
export async function checkOutput(path: string, settings: CheckSettings, signal?: AbortSignal): Promise<Verdict> {
  signal?.throwIfAborted();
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
    const { blame, message } = faultOf(error);
    if (blame !== 'input') throw Object.assign(error as Error, { path });
    return { state: 'damaged', cause: message };
  } finally {
    closeSync(fd);
  }
  if (!settings.check) return verdict;
  for (const command of [settings.check.command].flat()) {
    const cause = await runCheck(command, settings.check.cwd, path, signal);
    if (cause) return { state: 'damaged', cause };
  }
  return verdict;
}
