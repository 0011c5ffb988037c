// Statistics of numeric features, from the rows. Quantiles need the limits first, so the rows are read twice.
import { yieldToEventLoop } from '../../io/concurrency.js';
import { renumbering, type Rows } from '../format/data-file.js';
import { type Feature, type Info, isNumeric, valuesPerRow } from '../format/info.js';
import { forEachInFiles } from '../format/parquet.js';
import type { ParquetFile } from '../../table/parquet/reader.js';
import { addMoments, emptyBins, exactStats, fillBins, type Moments, momentsOf, type Stats } from '../format/stats.js';

/** Wider features are not measured, since each value of the last axis costs 40 kB of bins. */
const MAX_MEASURED_WIDTH = 1024;

const widthOf = ({ shape }: Feature): number => shape.at(-1) ?? 1;
export const isMeasured = (feature: Feature): boolean => isNumeric(feature) && widthOf(feature) <= MAX_MEASURED_WIDTH;

/** The features whose statistics are carried over, since they cannot be measured from the rows. */
export const carriedKeys = ({ features }: Info): string[] =>
  Object.keys(features).filter((key) => !isMeasured(features[key]));

interface Measuring {
  sources: Rows[];
  features: Record<string, Feature>;
}

/** A feature's numbers, renumbered, one row group at a time. */
function* numbersIn(file: ParquetFile, rows: Rows, key: string, feature: Feature): Generator<Float64Array> {
  const size = valuesPerRow(feature);
  const rule = renumbering(rows)[key];
  for (const [group, start, end] of file.groupsIn(rows.from, rows.to)) {
    const numbers = file.numbers(group, key, size).subarray(start * size, end * size);
    yield rule ? numbers.map(rule) : numbers;
  }
}

type Take = (key: string, numbers: Float64Array) => void;

async function visit({ sources, features }: Measuring, signal: AbortSignal, take: Take): Promise<void> {
  await forEachInFiles(sources, async (file, rows) => {
    await yieldToEventLoop(signal);
    for (const [key, feature] of Object.entries(features).filter(([, one]) => isMeasured(one)))
      for (const numbers of numbersIn(file, rows, key, feature)) take(key, numbers);
  });
}

export async function findMoments(what: Measuring, signal: AbortSignal): Promise<Record<string, Moments>> {
  const moments: Record<string, Moments> = {};
  await visit(what, signal, (key, numbers) => {
    moments[key] = addMoments(moments[key], momentsOf(numbers, widthOf(what.features[key])));
  });
  return moments;
}

/** `moments` are those of the whole dataset. */
export async function countBins(
  what: Measuring & { moments: Record<string, Moments> },
  signal: AbortSignal,
): Promise<Record<string, Float64Array>> {
  const bins: Record<string, Float64Array> = {};
  await visit(what, signal, (key, numbers) =>
    fillBins((bins[key] ??= emptyBins(what.moments[key].length)), numbers, what.moments[key]),
  );
  return bins;
}

export function measureEpisode(
  file: ParquetFile,
  rows: Rows,
  key: string,
  feature: Feature,
  measure = exactStats,
): Stats {
  const parts = [...numbersIn(file, rows, key, feature)];
  const values = parts.length === 1 ? parts[0] : parts.flatMap((numbers) => [...numbers]);
  return measure(values, widthOf(feature), rows.to - rows.from);
}
