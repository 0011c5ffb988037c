import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { TABLE_NAME } from '../../table/clip-table.js';
import { fileNameOf } from '../../extract/sources/naming.js';
import { isClipFolder } from '../../fanout/captions.js';
import { ifExists, RefusedError } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import { type WithInputStreams, withStreams } from '../../io/locations/stream.js';
import type { Failure } from '../../job/types.js';
import { PREVIEW, TABLE_ROWS } from '../../options/commands/preview.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../../options/table.js';
import { isTableName } from '../../table/row.js';
import { isRareVideoName, isVideoName } from '../../video/names.js';
import { type DataKind, kindOfFolder } from '../data-kind.js';
import type { Sheet } from './sheet.js';

export type PreviewOptions = OptionsOf<typeof PREVIEW>;
export type PreviewRequest = CheckedOf<typeof PREVIEW>;

export interface PreviewReport extends Sheet {
  ok: boolean;
  kind: DataKind | 'video' | 'table';
  source: string;
  /** The rows of a table that cannot be shown. */
  failures: Failure[];
}

async function kindOf(input: string): Promise<PreviewReport['kind']> {
  const location = locate(input);
  const { path } = location;
  const name = fileNameOf(location);
  const isTable = isTableName(name) || /\.(json|jsonl|ndjson)(\.(gz|zst|xz|bz2))?$/i.test(name);
  const named = isTable ? 'table' : isVideoName(name) || isRareVideoName(name) ? 'video' : undefined;
  if (path === undefined) return named && location.isRemote ? named : 'shards';
  const stats = ifExists(() => statSync(path));
  if (!stats && named) throw new RefusedError(`${input}: no such file`);
  if (name === TABLE_NAME && isClipFolder(dirname(path))) return 'clips';
  return named && stats?.isFile() ? named : kindOfFolder(input);
}

const SHEETS: Record<PreviewReport['kind'], (path: string, options: PreviewRequest) => Promise<Sheet>> = {
  video: async (path, options) => (await import('./video.js')).previewVideo(path, options),
  table: async (path, options) => (await import('./table.js')).previewTable(path, options),
  clips: async (path, options) => (await import('./table.js')).previewClipFolder(path, options),
  frames: async (path) => (await import('./frame-tree.js')).previewFrameTree(path),
  lerobot: async (path, options) => (await import('./lerobot.js')).previewLerobot(path, options),
  shards: async (_, options) => (await import('./shards.js')).previewShards(options),
};

/** Samples one video, one table, one frame tree, one LeRobot dataset, or tar shards. `drawPreview` makes a picture of the result. */
export function preview(options: WithInputStreams<PreviewOptions>): Promise<PreviewReport> {
  return withStreams(options, sampleData);
}

async function sampleData(given: PreviewOptions): Promise<PreviewReport> {
  const options = checkOptions(PREVIEW, given);
  const { inputs = [], filelist, every, fps, count, keyframes, start, end } = options;
  const [first = '-'] = inputs;
  const kind = filelist === undefined ? await kindOf(first) : 'shards';
  if (kind !== 'shards' && inputs.length > 1)
    throw new RefusedError('name one video, table, frame tree or dataset; only shards can be several');
  if (kind !== 'video' && (every ?? fps ?? count ?? keyframes ?? start ?? end) !== undefined)
    throw new RefusedError('the flags that choose frames are for a video');
  if (
    kind !== 'table' &&
    kind !== 'clips' &&
    Object.keys(TABLE_ROWS).some((name) => options[name as keyof typeof TABLE_ROWS] !== undefined)
  )
    throw new RefusedError('the flags for rows and columns are for a table: a .parquet, .csv or .jsonl file');
  if (kind !== 'shards' && (options.masks ?? options.boxes))
    throw new RefusedError('--masks and --boxes are for shards');
  const sheet = await SHEETS[kind](locate(first).name, options);
  const source =
    locate(inputs[0] ?? filelist?.[0] ?? first).label +
    (inputs.length + (filelist?.length ?? 0) > 1 ? ' and others' : '');
  const failures = sheet.rows.flatMap(({ heading = source, error }) =>
    error ? { source: heading, cause: error } : [],
  );
  if (failures.length === 0 && sheet.rows.every(({ cells }) => cells.length === 0))
    throw new RefusedError(`${source} has no samples and no pictures to show`);
  return { ok: failures.length === 0, kind, source, failures, ...sheet };
}
