// Tells what a folder holds, without listing all of it.
import { existsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isClipFolder } from '../fanout/captions.js';
import { openJob } from '../job/store/open.js';
import { isDataset } from '../lerobot/format/info.js';
import { isShardName } from '../tar/format/names.js';
import { readTreeFolder } from '../extract/outputs/frame-tree.js';

export type DataKind = 'shards' | 'frames' | 'clips' | 'lerobot';

const MAX_DEPTH = 8;

async function firstData(folder: string, depth: number): Promise<DataKind | undefined> {
  const { frames, folders, others } = await readTreeFolder(folder);
  if (others.some(isShardName)) return 'shards';
  if (frames.length > 0) return 'frames';
  for (const name of depth < MAX_DEPTH ? folders : []) {
    const kind = await firstData(join(folder, name), depth + 1);
    if (kind) return kind;
  }
  return undefined;
}

/** Anything that is not a frame tree, a folder of clips or a dataset counts as shards, whose reader says what is wrong with it. */
export async function kindOfFolder(input: string): Promise<DataKind> {
  if (!existsSync(input) || !statSync(input).isDirectory()) return 'shards';
  if (isDataset(input) || isDataset(join(input, 'shard_0000'))) return 'lerobot';
  if (isClipFolder(resolve(input))) return 'clips';
  return openJob(`${resolve(input)}.job`)?.plan.kind === 'frames'
    ? 'frames'
    : ((await firstData(input, 0)) ?? 'shards');
}
