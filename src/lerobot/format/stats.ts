// lerobot's statistics: measuring them, combining them and writing them. Values that are not finite are passed over.

const BINS = 5000;
const MARGIN = 1e-10;
const QUANTILES = { q01: 0.01, q10: 0.1, q50: 0.5, q90: 0.9, q99: 0.99 };

export const STAT_NAMES = ['min', 'max', 'mean', 'std', 'count', ...Object.keys(QUANTILES)];

export type Nested = number | Nested[];
/** By statistic. Each has the feature's last axis, or a camera's channels; `count` has one number. */
export type Stats = Record<string, Nested[] | undefined>;

const flatten = (values: Nested[]): number[] => (values as unknown[]).flat(Infinity).map(Number);

/** Running sums, for each dimension. `squares` is the sum of squared distances from the mean. */
export type Moments = { count: number; min: number; max: number; mean: number; squares: number }[];

/** `values` holds rows of `width` numbers. */
export function momentsOf(values: ArrayLike<number>, width: number): Moments {
  return Array.from({ length: width }, (_, dimension) => {
    let count = 0;
    let min = Infinity;
    let max = -Infinity;
    let sum = 0;
    let squares = 0;
    for (let i = dimension; i < values.length; i += width) {
      const value = values[i];
      if (!Number.isFinite(value)) continue;
      count++;
      sum += value;
      if (value < min) min = value;
      if (value > max) max = value;
    }
    const mean = count && sum / count;
    for (let i = dimension; i < values.length; i += width)
      if (Number.isFinite(values[i])) squares += (values[i] - mean) ** 2;
    return { count, min, max, mean, squares };
  });
}

export function addMoments(first: Moments | undefined, second: Moments): Moments {
  return second.map((b, dimension) => {
    const a = first?.[dimension];
    if (!a?.count) return b;
    const count = a.count + b.count;
    const gap = b.mean - a.mean;
    return {
      count,
      min: Math.min(a.min, b.min),
      max: Math.max(a.max, b.max),
      mean: a.mean + (gap * b.count) / count,
      squares: a.squares + b.squares + (gap * gap * a.count * b.count) / count,
    };
  });
}

export const emptyBins = (width: number): Float64Array => new Float64Array(width * BINS);
const binWidth = ({ min, max }: Moments[number]): number => (max - min + 2 * MARGIN) / BINS;

/** Counts values into equal bins between the limits that `moments` found. */
export function fillBins(bins: Float64Array, values: ArrayLike<number>, moments: Moments): Float64Array {
  for (const [dimension, own] of moments.entries()) {
    const low = own.min - MARGIN;
    const width = binWidth(own);
    for (let i = dimension; i < values.length; i += moments.length) {
      if (Number.isFinite(values[i]))
        bins[dimension * BINS + Math.min(BINS - 1, Math.floor((values[i] - low) / width))]++;
    }
  }
  return bins;
}

/** Quantiles by lerobot's rule, but kept between the minimum and the maximum. */
function quantilesOf(bins: Float64Array, own: Moments[number]): number[] {
  let bin = 0;
  let before = 0;
  return Object.values(QUANTILES).map((fraction) => {
    const wanted = fraction * own.count;
    while (bin < BINS - 1 && before + bins[bin] < wanted) before += bins[bin++];
    const position = bin === 0 ? 0 : bin + (wanted - before) / bins[bin];
    return Math.min(own.max, Math.max(own.min, own.min - MARGIN + position * binWidth(own)));
  });
}

/** The five basic statistics. `each` gives a value for every dimension. */
function basicStats(each: (value: (own: Moments[number]) => number) => Nested[], frames: number): Stats {
  return {
    min: each(({ min }) => min),
    max: each(({ max }) => max),
    mean: each(({ mean }) => mean),
    std: each(({ squares, count }) => Math.sqrt(squares / count)),
    count: [frames],
  };
}

export function statsOf(moments: Moments, bins: Float64Array, frames: number): Stats {
  const each = (value: (own: Moments[number], dimension: number) => number): number[] =>
    moments.map((own, dimension) => own.count && value(own, dimension));
  const found = moments.map((own, dimension) => quantilesOf(bins.subarray(dimension * BINS), own));
  const stats = basicStats(each, frames);
  for (const [i, name] of Object.keys(QUANTILES).entries()) stats[name] = each((_, dimension) => found[dimension][i]);
  return stats;
}

/** Bins for `exactStats` to reuse, since fresh memory costs more than the measuring of an episode. */
let spareBins: Float64Array = emptyBins(0);

/** The statistics of values that are all in memory. */
export function exactStats(values: ArrayLike<number>, width: number, frames: number): Stats {
  const moments = momentsOf(values, width);
  if (spareBins.length < width * BINS) spareBins = emptyBins(width);
  return statsOf(moments, fillBins(spareBins.fill(0, 0, width * BINS), values, moments), frames);
}

/** `exactStats` less the quantiles, which are most of its cost. */
export function statsWithoutQuantiles(values: ArrayLike<number>, width: number, frames: number): Stats {
  const moments = momentsOf(values, width);
  return basicStats((value) => moments.map((own) => own.count && value(own)), frames);
}

/** What a merge stores for an episode's `task_index`: one value for each task, not for each frame. */
export function taskStats(numbers: readonly number[], frames: number): Stats {
  const sorted = numbers.toSorted((a, b) => a - b);
  const moments = momentsOf(sorted, 1);
  const at = (position: number): number =>
    sorted[Math.floor(position)] + (position % 1) * (sorted[Math.ceil(position)] - sorted[Math.floor(position)]);
  const stats = basicStats((value) => moments.map(value), frames);
  for (const [name, fraction] of Object.entries(QUANTILES)) stats[name] = [at(fraction * (moments[0].count - 1))];
  return stats;
}

/** Whether it has the five basic statistics, which `combineStats` needs. */
export function isUsable(stats: Stats | undefined): stats is Stats {
  return STAT_NAMES.slice(0, 5).every((name) => Array.isArray(stats?.[name])) && Number(stats!.count![0]) > 0;
}

function shapedLike(template: Nested[], values: readonly number[]): Nested[] {
  let next = 0;
  const fill = (inner: Nested): Nested => (Array.isArray(inner) ? inner.map(fill) : values[next++]);
  return template.map(fill);
}

/** Combines statistics that cannot be measured again. The quantiles are bounds: the smallest of the low ones, the largest of the high. */
export function combineStats(inputs: readonly Stats[]): Stats {
  const moments = inputs.reduce<Moments | undefined>((sum, input) => {
    const [min, max, mean, std, [count]] = STAT_NAMES.slice(0, 5).map((name) => flatten(input[name]!));
    return addMoments(
      sum,
      mean.map((_, i) => ({ count, min: min[i], max: max[i], mean: mean[i], squares: count * std[i] ** 2 })),
    );
  }, undefined)!;
  const stats = basicStats((value) => shapedLike(inputs[0].mean!, moments.map(value)), moments[0].count);
  for (const [name, fraction] of Object.entries(QUANTILES).filter(([key]) => inputs.every((input) => input[key]))) {
    const bound = fraction > 0.5 ? Math.max : Math.min;
    const values = inputs
      .map((input) => flatten(input[name]!))
      .reduce((a, b) => a.map((value, i) => bound(value, b[i])));
    stats[name] = shapedLike(inputs[0].mean!, values);
  }
  return stats;
}

/** Whole numbers get a `.0`, or numpy would load them as integers. */
export function formatStats(byFeature: Record<string, Stats>): string {
  const number = (value: Nested): string =>
    Array.isArray(value)
      ? `[${value.map(number).join(', ')}]`
      : String(value)
          .replace(/^-?\d+$/, '$&.0')
          .replace('Infinity', '1e999');
  const features = Object.entries(byFeature).map(([key, stats]) => {
    const lines = Object.entries(stats).map(
      ([name, values]) => `        "${name}": ${name === 'count' ? JSON.stringify(values) : number(values!)}`,
    );
    return `    ${JSON.stringify(key)}: {\n${lines.join(',\n')}\n    }`;
  });
  return `{\n${features.join(',\n')}\n}`;
}
