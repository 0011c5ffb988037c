// The size of a clip's video file, and how the picture is brought to it.
import { type Geometry, type GeometryOptions, planGeometry, type Size } from '../../image/geometry.js';
import type { Encoding } from '../encode/types.js';

/** Shapes this near to each other, as the logarithm of their ratio, are the same shape in several sizes. */
const SAME_SHAPE = 0.06;
/** Cropping bars takes a few pixels too many, which must not make a picture too small for its own size. */
const MAX_STRETCH = 1.01;

const factorFor = (shown: Size, bucket: Size): number =>
  Math.max(bucket.width / shown.width, bucket.height / shown.height);

/** Of the buckets with the nearest shape, the largest that the picture fills. */
function chooseBucket(shown: Size, buckets: readonly Size[], enlarges: boolean): Size | undefined {
  const distanceTo = ({ width, height }: Size): number =>
    Math.abs(Math.log((width * shown.height) / (height * shown.width)));
  const nearest = buckets.reduce((best, bucket) => (distanceTo(bucket) < distanceTo(best) ? bucket : best));
  const alike = buckets
    .filter(
      ({ width, height }) => Math.abs(Math.log((width * nearest.height) / (height * nearest.width))) <= SAME_SHAPE,
    )
    .sort((a, b) => b.width * b.height - a.width * a.height);
  return alike.find((bucket) => factorFor(shown, bucket) <= MAX_STRETCH) ?? (enlarges ? alike.at(-1) : undefined);
}

/** For a later picture of a clip, which may have another shape: it lies whole within the place of the first. */
export function fitInto(shown: Size, first: Geometry): Geometry {
  const [across, down] = [first.scaled.width / shown.width, first.scaled.height / shown.height];
  if (Math.max(across / down, down / across) <= MAX_STRETCH) return first;
  const fit = (side: number): number => Math.max(2, 2 * Math.floor((side * Math.min(across, down)) / 2 + 1e-9));
  return { ...first, scaled: { width: fit(shown.width), height: fit(shown.height) } };
}

/**
 * `shown` is the picture as a player shows it, less any bars. It is scaled, and then cropped or padded about its centre.
 * Undefined if it is too small for its bucket.
 */
export function shapeClip(
  shown: Size,
  { buckets, enlarges = false }: Pick<Encoding, 'buckets' | 'enlarges'>,
  image: GeometryOptions,
): Geometry | undefined {
  if (!buckets) {
    const { width, height, scaled } = planGeometry(shown, image);
    // 4:2:0 has no odd sides.
    const even = (side: number): number => Math.max(2, side - (side % 2));
    return { width: even(width), height: even(height), scaled };
  }
  const bucket = chooseBucket(shown, buckets, enlarges);
  if (!bucket) return undefined;
  const factor = factorFor(shown, bucket);
  const cover = (side: number, least: number): number => Math.max(least, 2 * Math.round((side * factor) / 2));
  return { ...bucket, scaled: { width: cover(shown.width, bucket.width), height: cover(shown.height, bucket.height) } };
}
