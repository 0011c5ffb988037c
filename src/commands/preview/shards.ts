import { tmpdir } from 'node:os';
import { basename } from 'node:path';
import type { Control } from '../../io/control.js';
import { requestOf } from '../../io/inputs.js';
import { TempFolder } from '../../io/temp-folder.js';
import { spoolInto } from '../../tar/batch.js';
import { noneIgnored } from '../../tar/grouper.js';
import { findShards, type ShardInputOptions } from '../../tar/inputs.js';
import { ShardReader } from '../../tar/reader.js';
import { type Sample, sampleAt } from '../../tar/samples.js';
import { COLUMNS, MAX_ROWS, type PreviewCell, type PreviewRow, type Sheet, spread, thumbnail } from './sheet.js';

const PICTURE = /(^|\.)(jpe?g|png|webp|gif|tiff?|avif)$/;
/** In order of preference. */
const CAPTIONS = [/(^|\.)(txt|text|caption)$/, /(^|\.)(cls|label)$/, /(^|\.)json$/];
const MAX_CAPTION_BYTES = 1 << 16;

/** Of a JSON field, its caption if it has one, and else its short values. */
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

async function cellOf({ key, fields }: Sample): Promise<PreviewCell> {
  const names = Object.keys(fields);
  const picture = names.find((name) => PICTURE.test(name));
  const field = CAPTIONS.flatMap((pattern) => names.find((name) => pattern.test(name)) ?? [])[0] as string | undefined;
  const text = field === undefined ? names.join(', ') : fields[field].toString('utf8', 0, MAX_CAPTION_BYTES);
  return {
    image: picture === undefined ? null : await thumbnail(fields[picture]),
    label: key,
    caption: (field?.endsWith('json') ? wordsOf(text) : text).trim().slice(0, 300),
  };
}

/** Reads only the first samples of a few shards. */
export async function previewShards(options: ShardInputOptions & Control): Promise<Sheet> {
  const all = (await findShards(requestOf(options))).flat();
  const shards = spread(all, MAX_ROWS);
  const count = COLUMNS * Math.floor(MAX_ROWS / shards.length);
  const temp = new TempFolder(tmpdir());
  const settings = {
    addsSource: false,
    allowUnterminated: options.allowUnterminated ?? false,
    ignored: noneIgnored(),
    spool: spoolInto(temp),
    signal: options.signal,
  };
  const rows: PreviewRow[] = [];
  try {
    for (const shard of shards) {
      const cells: PreviewCell[] = [];
      for await (const batch of new ShardReader(shard, settings)) {
        for (let index = 0; index < batch.ends.length && cells.length < count; index++)
          cells.push(await cellOf(sampleAt(batch, index)));
        if (cells.length === count) break;
      }
      rows.push({ heading: basename(shard.label), cells });
    }
  } finally {
    await temp.remove();
  }
  return { summary: `the first samples of ${shards.length} of ${all.length} shards`, rows };
}
