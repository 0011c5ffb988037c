// The pictures of an image dataset: reading them from parquet, and lerobot's statistics of them.
import type { FileRows } from '../format/dataset.js';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { type ParquetSource, readParquet } from '../format/parquet.js';
import { exactStats, type Stats } from '../format/stats.js';

export type RowSpan = FileRows<ParquetSource>;

/** Hands over each row's image file. One row group of one camera is in memory at a time. */
export function visitPictures(
  { file, from, to }: RowSpan,
  camera: string,
  signal: AbortSignal | undefined,
  take: (picture: Buffer, frame: number) => Promise<void> | void,
): Promise<void> {
  return readParquet(file, async (parquet) => {
    for (const [group, start, end] of parquet.groupsIn(from, to)) {
      await yieldToEventLoop(signal);
      const pictures = parquet.column(group, camera) as ({ bytes?: Uint8Array } | null)[];
      for (let row = start; row < end; row++) {
        const bytes = pictures[row]?.bytes;
        if (!bytes?.length)
          throw new Error(`row ${group.firstRow + row} of ${file.path} holds no picture for ${camera}`);
        await take(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), group.firstRow + row - from);
      }
    }
  });
}

function roundToEven(value: number): number {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

/** The frames of an episode that lerobot samples. */
function sampledFrames(length: number): Set<number> {
  const count = length < 100 ? length : Math.min(10_000, Math.max(100, Math.floor(length ** 0.75)));
  return new Set(Array.from({ length: count }, (_, i) => roundToEven(i * ((length - 1) / Math.max(1, count - 1)))));
}

/** The statistics of an episode's pictures: by channel, on a scale of 0 to 1. */
export async function measurePictures(rows: RowSpan, camera: string, signal: AbortSignal): Promise<Stats> {
  const { default: sharp } = await import('sharp');
  const sampled = sampledFrames(rows.to - rows.from);
  const samples: Uint8Array[] = [];
  await visitPictures(rows, camera, signal, async (picture, frame) => {
    if (!sampled.has(frame)) return;
    const { data, info } = await sharp(picture)
      .removeAlpha()
      .toColourspace('srgb')
      .raw()
      .toBuffer({ resolveWithObject: true });
    const longer = Math.max(info.width, info.height);
    const step = longer < 300 ? 1 : Math.floor(longer / 150);
    const kept: number[] = [];
    for (let y = 0; y < info.height; y += step)
      for (let x = 0, at = 3 * y * info.width; x < info.width; x += step, at += 3 * step)
        kept.push(data[at], data[at + 1], data[at + 2]);
    samples.push(Uint8Array.from(kept));
  });
  const stats = Object.entries(exactStats(Buffer.concat(samples), 3, sampled.size));
  return Object.fromEntries(
    stats.map(([name, values]) => [name, name === 'count' ? values : values!.map((value) => [[Number(value) / 255]])]),
  );
}
