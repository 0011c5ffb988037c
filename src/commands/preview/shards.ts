import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { checkImage, toSelection } from '../../extract/settings.js';
import { countOf } from '../../io/counts.js';
import { ignoreInputFault } from '../../io/faults.js';
import { parseJson } from '../../io/fs/files.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { requestOf } from '../../io/inputs.js';
import { spoolInto } from '../../tar/batch/batch.js';
import { ShardReader } from '../../tar/batch/reader.js';
import type { Sample } from '../../tar/batch/sample.js';
import { sampleAt } from '../../tar/batch/samples.js';
import { findShards } from '../../tar/inputs.js';
import { isVideoName } from '../../video/names.js';
import { type VideoTools, withVideoTools } from '../../video/tools.js';
import { Annotator } from './annotated.js';
import type { PreviewRequest } from './index.js';
import {
  COLUMNS,
  MAX_ROWS,
  type PreviewCell,
  type PreviewRow,
  type Sheet,
  spread,
  thumbnail,
  THUMBNAIL_SIDE,
} from './sheet.js';

const CLIP_FRAME = /^\d{3,}\.(jpg|png|webp)$/;
/** In order of preference. */
const CAPTIONS = [/(^|\.)(txt|text|caption)$/, /(^|\.)(cls|label)$/, /(^|\.)json$/];
const MAX_CAPTION_BYTES = 1 << 16;

/** The words shown for a JSON field: its caption if it has one, and else its short values. */
function wordsOf(text: string): string {
  try {
    const values = JSON.parse(text) as Record<string, unknown>;
    const caption = values.caption ?? values.text;
    if (typeof caption === 'string') return caption;
    const short = Object.entries(values)
      .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
      .filter((pair) => pair.length < 30);
    return short.join(', ') || text;
  } catch {
    return text;
  }
}

function captionOf({ fields }: Sample): string {
  const names = Object.keys(fields);
  const field = CAPTIONS.flatMap((pattern) => names.find((name) => pattern.test(name)) ?? []).at(0);
  const text = field === undefined ? names.join(', ') : fields[field].toString('utf8', 0, MAX_CAPTION_BYTES);
  const words = field?.endsWith('json') ? wordsOf(text) : text;
  const className = field === 'cls' && parseJson<{ class?: unknown }>(String(fields.json))?.class;
  return (typeof className === 'string' ? `${words} (${className})` : words).trim().slice(0, 300);
}

/** Undefined unless the sample is a clip. */
async function stripOf(sample: Sample): Promise<PreviewRow | undefined> {
  const { key, fields } = sample;
  const names = Object.keys(fields).filter((name) => CLIP_FRAME.test(name));
  if (names.length < 2) return undefined;
  const times = parseJson<{ timestamps?: unknown[] }>(String(fields.json))?.timestamps;
  const cells = spread([...names.entries()], COLUMNS).map(async ([place, name]) => {
    const time = times?.[place];
    return {
      image: await thumbnail(fields[name]),
      label: typeof time === 'number' ? `${name}, ${time.toFixed(2)} s` : name,
    };
  });
  return { heading: `${key}: ${captionOf(sample).replace(/\s+/g, ' ')}`, cells: await Promise.all(cells) };
}

/** A sample that holds a video and no picture is added to `videos`, for its picture to be filled in. */
async function cellsOf(
  sample: Sample,
  annotator: Annotator,
  temp: TempFolder,
  videos: Map<PreviewCell, string>,
): Promise<PreviewCell[]> {
  const { key, fields } = sample;
  const caption = captionOf(sample);
  const pictures = await annotator.picturesOf(sample);
  if (pictures.length > 0)
    return pictures.map(({ image, mask }) => ({
      image,
      label: mask === undefined ? key : `${key} · ${mask}`,
      caption,
    }));
  const cell = { image: null, label: key, caption };
  const video = Object.keys(fields).find((name) => isVideoName(`x.${name}`));
  if (video !== undefined) writeFileSync(videos.set(cell, temp.newFile()).get(cell)!, fields[video]);
  return [cell];
}

/** The names less the folders that they share, so that `train/0.tar` and `val/0.tar` differ. */
function titlesOf(labels: readonly string[]): string[] {
  const paths = labels.map((label) => label.split('/'));
  let shared = 0;
  while (paths.every((parts) => shared < parts.length - 1 && parts[shared] === paths[0][shared])) shared++;
  return paths.map((parts) => parts.slice(shared).join('/'));
}

function describeUndrawn({ undrawn }: Annotator): string {
  const [first] = undrawn;
  if (first === undefined) return '';
  return ` (without ${[...undrawn].slice(0, 3).join(', ')}: give the layout, as in --boxes ${first}:xywh, xyxy, xy or xyv)`;
}

async function showMiddleFrames(videos: Map<PreviewCell, string>, tools: VideoTools): Promise<void> {
  const selection = toSelection({ count: 3 });
  const image = checkImage({ shortSide: THUMBNAIL_SIDE });
  for (const [cell, path] of videos) {
    const { frames = [] } = (await tools.call('sample', path, selection, image, 3).catch(ignoreInputFault)) ?? {};
    if (frames.length > 0) cell.image = await thumbnail(Buffer.from(frames[frames.length >> 1].image));
  }
}

/** Reads only the first samples of a few shards. */
export async function previewShards(options: PreviewRequest): Promise<Sheet> {
  const annotator = new Annotator(options);
  const all = (await findShards(requestOf(options))).flat();
  const shards = spread(all, MAX_ROWS);
  const titles = titlesOf(shards.map(({ label }) => label));
  const count = COLUMNS * Math.floor(MAX_ROWS / shards.length);
  const temp = new TempFolder(tmpdir());
  const settings = { allowUnterminated: options.allowUnterminated, spool: spoolInto(temp), signal: options.signal };
  const rows: PreviewRow[] = [];
  const videos = new Map<PreviewCell, string>();
  try {
    for (const [place, shard] of shards.entries()) {
      const cells: PreviewCell[] = [];
      const strips: PreviewRow[] = [];
      const isFull = (): boolean => cells.length + COLUMNS * strips.length >= count;
      for await (const batch of new ShardReader(shard, settings)) {
        for (let index = 0; index < batch.ends.length && !isFull(); index++) {
          const sample = sampleAt(batch, index);
          const strip = await stripOf(sample);
          if (strip) strips.push(strip);
          else cells.push(...(await cellsOf(sample, annotator, temp, videos)));
        }
        if (isFull()) break;
      }
      if (cells.length > 0 || strips.length === 0) rows.push({ heading: titles[place], cells });
      rows.push(...strips);
    }
    if (videos.size > 0) await withVideoTools(options, 1, (tools) => showMiddleFrames(videos, tools));
  } finally {
    await temp.remove();
  }
  return {
    summary: `the first samples of ${shards.length} of ${countOf(all.length, 'shards')}${describeUndrawn(annotator)}`,
    rows,
  };
}
