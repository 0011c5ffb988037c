// Keeps `pack` from replacing shards whose files are gone.
import { appendFileSync, copyFileSync, createReadStream, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Span } from '../io/bytes/ranges.js';
import { yieldToEventLoop } from '../io/concurrency.js';
import type { Control } from '../io/control.js';
import { flushToDisk, rename, statIfExists } from '../io/fs/files.js';
import { LARGE_MEMBER_BYTES, type Member } from './batch/batch.js';
import type { FolderFile } from './folder-files.js';
import { fromBytesText } from './format/header.js';
import { findEarlierShards, MAX_NAMED, refuseOnlyCopies } from './output/only-copies.js';

const BLOCK_LENGTH = 1 << 16;

/** The names that the last whole run packed, each ended by a NUL. It saves reading the shards. */
const listIn = (jobFolder: string): string => join(jobFolder, 'packed');

/** Lists the files at `path`. Gives the spans of its blocks, at least one, which each hold whole samples. */
export async function writeList(
  files: Iterable<FolderFile>,
  path: string,
  signal: AbortSignal | undefined,
): Promise<{ spans: Span[]; samples: number }> {
  const spans: Span[] = [];
  let samples = 0;
  let offset = 0;
  let block = '';
  let last: string | undefined;
  const endBlock = async (): Promise<void> => {
    appendFileSync(path, block, 'latin1');
    spans.push({ path, offset, size: block.length });
    offset += block.length;
    block = '';
    await yieldToEventLoop(signal);
  };
  for (const { name, key } of files) {
    if (key !== last) {
      if (block.length > BLOCK_LENGTH) await endBlock();
      samples++;
    }
    last = key;
    block += `${name}\0`;
  }
  await endBlock();
  return { spans, samples };
}

/** For before any shard is replaced. */
export const dropList = (jobFolder: string): void => rmSync(listIn(jobFolder), { force: true });

/** Makes the list at `path` the job's. */
export function keepList(path: string, jobFolder: string): void {
  const building = `${listIn(jobFolder)}.new`;
  copyFileSync(path, building);
  flushToDisk(building);
  rename(building, listIn(jobFolder));
}

async function findListedGone(list: string, folder: string): Promise<string[]> {
  const gone: string[] = [];
  let rest = '';
  for await (const block of createReadStream(list, 'utf8') as AsyncIterable<string>) {
    const names = (rest + block).split('\0');
    rest = names.pop()!;
    gone.push(...names.map((name) => join(folder, name)).filter((path) => !existsSync(path)));
    if (gone.length >= MAX_NAMED) break;
  }
  return gone;
}

/** A large member is compared by its size alone, since its data is not at hand. */
function hasContent(path: string, member: Member, bytes: Buffer): boolean {
  const stats = statIfExists(path);
  if (!stats?.isFile() || stats.size !== member.size) return false;
  const { dataAt, size } = member;
  return size > LARGE_MEMBER_BYTES || readFileSync(path).equals(bytes.subarray(dataAt, dataAt + size));
}

/** A file is not gone if `input`, the folder to pack now, has a copy of it. */
export async function refuseIfPackedAreGone(jobFolder: string, input: string, control: Control): Promise<void> {
  const earlier = findEarlierShards(jobFolder, 'pack', control);
  if (!earlier) return;
  const folder = earlier.data.source as string;
  const listed = existsSync(listIn(jobFolder)) ? await findListedGone(listIn(jobFolder), folder) : undefined;
  if (listed?.length === 0 || !earlier.canRead) return refuseOnlyCopies(listed ?? []);
  const gone: string[] = [];
  for await (const [member, bytes] of earlier.members()) {
    const name = fromBytesText(member.name);
    if (existsSync(join(folder, name)) || hasContent(join(input, name), member, bytes)) continue;
    if (gone.push(join(folder, name)) === MAX_NAMED) break;
  }
  refuseOnlyCopies(gone);
}
