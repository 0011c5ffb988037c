// Where archives go: one output, or a pattern that numbers shards.
import { fstatSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { canWrite, statIfExists } from '../../io/fs/files.js';
import { CommandLocation } from '../../io/locations/command.js';
import { below, locate, placeAt } from '../../io/locations/index.js';
import type { Location, Destination } from '../../io/locations/location.js';
import { stdio } from '../../io/locations/stdio.js';
import { FOREIGN_PLACEHOLDER } from '../../io/names.js';
import { looksLikeUrl, shownName } from '../../io/redact.js';
import { commandIdentity, flattenSplits } from '../../job/store/folder.js';
import { refuseValue } from '../../options/checks.js';
import { isShardName } from '../format/names.js';
import { SHARDS_PER_SPLIT } from './writer.js';

/** `%%` is a percent sign, in a name that has a number. */
const PLACEHOLDER = /%%|%(0\d{1,2})?d/g;

/** Plain data, so that a plan can hold it. */
export interface Output {
  /** The name to open, from any working folder. */
  name: string;
  /** The name for messages, free of credentials. For a file it is the absolute path. */
  label: string;
  isPattern: boolean;
  /** Under --split, the output of each split. The other fields then only identify the job. */
  splits?: (Output & { split: string })[];
}

const numbersIn = (text: string): number => [...text.matchAll(PLACEHOLDER)].filter(([found]) => found !== '%%').length;
export const isPattern = (name: string): boolean => numbersIn(name) > 0;

function fillPattern(pattern: string, shard: number): string {
  return pattern.replace(PLACEHOLDER, (found, width?: string) =>
    found === '%%' ? '%' : String(shard).padStart(Number(width ?? 0), '0'),
  );
}

/** Only a file's own name is a pattern, not its folder's. */
export function shardPlace(output: Output, shard: number): Location & Destination {
  const { name, label, isPattern: hasNumber } = splitOutputOf(output, shard) ?? output;
  const fill = (pattern: string): string => (hasNumber ? fillPattern(pattern, shard % SHARDS_PER_SPLIT) : pattern);
  return locate(name).isPlace()
    ? placeAt(below(dirname(name), fill(basename(name))))
    : new CommandLocation(fill(name), undefined, fill(label));
}

export const splitOutputOf = ({ splits }: Output, shard: number): (Output & { split: string }) | undefined =>
  splits?.[Math.floor(shard / SHARDS_PER_SPLIT)];

/** The numbers of the files that match the pattern now. */
export async function existingShards(output: Output): Promise<number[]> {
  const place = locate(output.name);
  if (!place.isPlace()) return [];
  if (output.splits) {
    const numbers = await Promise.all(output.splits.map(existingShards));
    return numbers.flatMap((own, split) => own.map((shard) => split * SHARDS_PER_SPLIT + shard));
  }
  if (!output.isPattern) return (await place.exists()) ? [0] : [];
  const names = await placeAt(dirname(output.name)).children(prefixOf(basename(output.name)));
  return names.flatMap((name) => shardNumberOf(output, name) ?? []);
}

/** What comes before the number. */
function prefixOf(pattern: string): string {
  const number = [...pattern.matchAll(PLACEHOLDER)].find(([found]) => found !== '%%')!;
  return fillPattern(pattern.slice(0, number.index), 0);
}

/** The number of the shard that has this file name, if the output, or one split's, can have it. */
export function shardNumberOf(output: Output, fileName: string): number | undefined {
  const pattern = basename(output.name);
  if (!output.isPattern) return fileName === pattern ? 0 : undefined;
  const digits = /^\d+/.exec(fileName.slice(prefixOf(pattern).length))?.[0] ?? '';
  const numbers = Array.from(digits, (_, i) => Number(digits.slice(0, i + 1)));
  return numbers.find((shard) => fillPattern(pattern, shard) === fileName);
}

/** Gives the name with no slash at its end. */
export function checkBucketOutput(given: string): string {
  const name = placeAt(given).name.replace(/\/$/, '');
  const parts = name.split('/').slice(3);
  if (parts.some((part) => /^\.{0,2}$/.test(part))) refuseValue('--output', 'a key with no empty, . or .. part', given);
  return name;
}

/** The parts of an output's name in which braces and percent signs can only be meant as placeholders. */
function unfilledParts(given: string): string[] {
  const { isStream, path } = locate(given, process.cwd());
  // A shell has its own uses for both, so only a command's plain names of shards count.
  if (isStream)
    return given
      .split(/[\s'";|&<>]+/)
      .flatMap((word) => (isShardName(word) && !/[$`)]/.test(word) ? word.replace(PLACEHOLDER, '0') : []));
  const name = path ?? given;
  const parts = [basename(name).replace(PLACEHOLDER, '0')];
  // The name of a folder that exists is never a pattern.
  for (let at = dirname(name); at !== dirname(at) && !(path && statIfExists(at)); at = dirname(at))
    parts.push(basename(at));
  return parts;
}

/** A placeholder that nothing fills would become part of a name, and put together what was meant to be apart. */
export function refuseUnfilled(given: string): void {
  if (/(?<!\$)\{split\}/.test(given))
    throw new RefusedError(
      `only "cat --split" and "clips --manifest" fill {split}; take it out of --output ${shownName(given)}`,
    );
  const found = FOREIGN_PLACEHOLDER.exec(unfilledParts(given).join('/'))?.[0];
  if (found)
    throw new RefusedError(
      `nothing fills ${found} in --output ${shownName(given)}; a shard's number is %06d, in the file's name`,
    );
}

export function checkArchiveOutput(given: string): Output {
  const output = parseOutput(given);
  refuseUnfilled(given);
  return output;
}

function parseOutput(given: string): Output {
  const location = locate(given, process.cwd());
  if (looksLikeUrl(given) && !location.isBucket)
    refuseValue('--output', "a file, s3://BUCKET/KEY, - or a command such as 'pipe:curl -T - URL'", shownName(given));
  if (/\{\w*:\d*d\}/.test(given)) refuseValue('--output', 'a name with %06d for the number', shownName(given));
  if (location.isStdio) {
    if (location === stdio && process.stdout.isTTY)
      throw new RefusedError('will not write an archive to a terminal; name a file with -o, or pipe it');
    return { name: given, label: location.label, isPattern: false };
  }
  if (location.isStream) {
    if (!isPattern(given)) return { name: location.name, label: location.label, isPattern: false };
    const { name } = locate(given, process.cwd().replaceAll('%', '%%'));
    return { name, label: commandIdentity(given), isPattern: true };
  }
  const { name, isBucket } = location;
  if (isPattern(dirname(given)) && !isPattern(basename(name)))
    refuseValue('--output', "a pattern with the number in the file's name", given);
  const stats = isBucket ? undefined : statIfExists(name);
  const isFolder = isBucket ? !/^s3:..[^/]+\/.*[^/]$/is.test(name) : stats?.isDirectory() || given.endsWith('/');
  if (isFolder) throw new RefusedError(`${given} is a folder; name a file in it, such as train-%06d.tar`);
  if (!isBucket && (stats?.isFile() ?? true) && !canWrite(dirname(name)))
    throw new RefusedError(`cannot write to ${dirname(name)}`);
  return { name: isBucket ? checkBucketOutput(name) : name, label: name, isPattern: isPattern(basename(name)) };
}

export function checkSplitOutput(given: string, names: readonly string[]): Output {
  if (!given.includes('{split}'))
    refuseValue('--output', "a name with {split} in it, such as 'out/{split}/%06d.tar'", shownName(given));
  const splits = names.map((split) => ({ ...checkArchiveOutput(given.replaceAll('{split}', split)), split }));
  const { name, label } = parseOutput(flattenSplits(given));
  return { name, label: locate(name).isPlace() ? label : commandIdentity(given), isPattern: true, splits };
}

/** Where temporary files go unless the user says otherwise. */
export function defaultTempParent({ name }: Output): string {
  const { path } = locate(name);
  return path !== undefined && (statIfExists(path)?.isFile() ?? true) ? dirname(path) : tmpdir();
}

/** Files are compared by identity, so links and redirections are caught too. */
export async function refuseOutputAmongInputs(output: Output, inputs: readonly string[]): Promise<void> {
  const identify = (name: string, standardFd: number): string | undefined => {
    const location = locate(name);
    const { path } = location;
    if (location.isBucket) return name;
    const stats = location === stdio ? fstatSync(standardFd) : path === undefined ? undefined : statIfExists(path);
    return stats?.isFile() ? `${stats.dev}:${stats.ino}` : undefined;
  };
  // In a bucket, only a key in the same folder can be one of them, and a listing takes time.
  const { isBucket, folder } = locate(output.name);
  if (isBucket && !output.splits && !inputs.some((name) => dirname(name) === folder)) return;
  const names = output.isPattern
    ? (await existingShards(output)).map((shard) => shardPlace(output, shard).name)
    : [output.name];
  const taken = new Set(names.flatMap((name) => identify(name, 1) ?? []));
  const input = taken.size === 0 ? undefined : inputs.find((name) => taken.has(identify(name, 0) ?? ''));
  if (input !== undefined)
    throw new RefusedError(
      `${input} is both an input and the output; choose another output, or if an earlier run made it, remove it`,
    );
}

/** A job folder may have been moved together with its shards. */
export function movedTo(name: string, planned: Output): Output {
  const move = (path: string): string => join(dirname(name), relative(dirname(planned.name), path));
  const splits = planned.splits?.map((one) => ({ ...one, name: move(one.name), label: move(one.name) }));
  return { ...planned, name, label: name, ...(splits && { splits }) };
}

/** The shards of an output, at `pattern` in its place. Each split has an ending of its own. */
export function onShelf(pattern: string, { splits }: Output): Output {
  const at = (name: string): Output => ({ name, label: name, isPattern: true });
  return { ...at(pattern), splits: splits?.map(({ split }, i) => ({ ...at(`${pattern}-${i}`), split })) };
}
