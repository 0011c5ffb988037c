// Keeps `pack` from replacing shards whose files are gone.
import { appendFileSync, createReadStream, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Control } from '../io/control.js';
import { flushToDisk, rename, statIfExists } from '../io/fs/files.js';
import { LARGE_MEMBER_BYTES, type Member } from './batch/batch.js';
import { fromBytesText } from './format/header.js';
import { findEarlierShards, MAX_NAMED, refuseOnlyCopies } from './output/only-copies.js';

const BLOCK_LENGTH = 1 << 16;

/** The names that the last whole run packed, each ended by a NUL. It saves reading the shards. */
const listIn = (jobFolder: string): string => join(jobFolder, 'packed');

/** Passes the files on, and lists them in the job's folder. */
export function* listing<File extends { name: string }>(files: Iterable<File>, jobFolder: string): Generator<File> {
  const path = listIn(jobFolder);
  const building = `${path}.new`;
  rmSync(path, { force: true });
  writeFileSync(building, '');
  let block = '';
  for (const file of files) {
    block += `${file.name}\0`;
    if (block.length > BLOCK_LENGTH) {
      appendFileSync(building, block, 'latin1');
      block = '';
    }
    yield file;
  }
  appendFileSync(building, block, 'latin1');
  flushToDisk(building);
  rename(building, path);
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
