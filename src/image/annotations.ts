// Keeps a sample's JSON true to its images: their size, and coordinates on them.
import { FaultError } from '../io/faults.js';
import type { BoxRule } from './box-rules.js';
import { areShares, isCoordinateName, moveShapes, namedShape, shapesIn } from './boxes.js';
import { applyEdits, type Edit, isNumber, type JsonNode, type JsonNumber, parseSpans } from './json-spans.js';
import { movesPixels, type Placement, swapsSides, uprightSize } from './placement.js';
import { isSameSize } from './still-geometry.js';

interface Findings {
  sizes: { width: JsonNumber; height: JsonNumber; hasOriginal: boolean }[];
  named: { rule: BoxRule; node: JsonNode }[];
  /** What seems to be coordinates and has no rule, by path. */
  suspects: Map<string, JsonNumber[]>;
}

export interface Annotation {
  /** The field's name, which starts every path. */
  name: string;
  bytes: Buffer;
  /** The images that it may describe. */
  images: readonly Placement[];
}

export const isJsonName = (field: string): boolean => /(^|\.)json$/i.test(field);

function survey(root: JsonNode, name: string, rules: readonly BoxRule[]): Findings {
  const found: Findings = { sizes: [], named: [], suspects: new Map() };
  const suspect = (path: string, numbers: JsonNumber[]): void => {
    const all = found.suspects.get(path) ?? [];
    for (const number of numbers) all.push(number);
    found.suspects.set(path, all);
  };
  /** `owner` is the path of the nearest key whose name speaks of coordinates. */
  const visit = (node: JsonNode, path: string, owner: string | undefined): void => {
    const rule = rules.find(({ field }) => path === field || path.endsWith(`.${field}`));
    if (rule) found.named.push({ rule, node });
    else if (Array.isArray(node)) {
      const numbers = node.filter(isNumber);
      if (owner && numbers.length > 1) suspect(path, numbers);
      for (const child of node) if (!isNumber(child)) visit(child, path, owner);
    } else if (node instanceof Map) {
      const shape = namedShape(node);
      const [width, height] = [node.get('width'), node.get('height')];
      if (shape && (owner || shape.layout !== 'xy')) suspect(path, shape.numbers);
      else if (isNumber(width) && isNumber(height))
        found.sizes.push({ width, height, hasOriginal: node.has('original_width') || node.has('original_height') });
      for (const [key, child] of node) {
        if (rules.length === 0 && (child === null || isNumber(child))) continue;
        const below = `${path}.${key}`;
        visit(child, below, isCoordinateName(key) ? below : owner);
      }
    }
  };
  visit(root, name, isCoordinateName(name) ? name : undefined);
  return found;
}

export const seemsToHoldCoordinates = (name: string, bytes: Buffer, rules: readonly BoxRule[]): boolean =>
  survey(parseSpans(bytes), name, rules).suspects.size > 0;

/** Shares of the sides stay true when an image is only scaled. */
const onlyScales = ({ orientation, geometry }: Placement): boolean =>
  orientation === 1 && isSameSize(geometry, geometry.scaled);

function refuseSuspects({ suspects }: Findings, { name, images }: Annotation): void {
  const paths = [...suspects]
    .filter(([, numbers]) => !(images.every(onlyScales) && areShares(numbers)))
    .map(([path]) => path.slice(name.length + 1) || name);
  if (paths.length === 0) return;
  const flag = `--boxes ${paths[0]}`;
  const message =
    `it seems to hold coordinates in ${paths.slice(0, 5).join(', ')}, which would no longer fit the image. Move them with ` +
    `${flag}:xyxy (corners), ${flag}:xywh (corner and size) or ${flag}:xy (points), or leave them with ` +
    `${flag}:none (or all, with --boxes none)`;
  throw new FaultError({ blame: 'machine', code: 'REFUSED', message });
}

/** The image as JSON with this size sees it: as stored, or already upright. */
function imageOfSize(images: readonly Placement[], { width, height }: Findings['sizes'][0]): Placement | undefined {
  const size = { width: width.value, height: height.value };
  const turned = images.find((image) => swapsSides(image) && isSameSize(uprightSize(image), size));
  return images.find((image) => isSameSize(image, size)) ?? (turned && { ...turned, ...size, orientation: 1 });
}

function resize(bytes: Buffer, { width, height, hasOriginal }: Findings['sizes'][0], { geometry }: Placement): Edit[] {
  if (width.value === geometry.width && height.value === geometry.height) return [];
  const old = ({ start, end }: JsonNumber): string => bytes.toString('latin1', start, end);
  const originals = hasOriginal ? '' : `,"original_width":${old(width)},"original_height":${old(height)}`;
  return [
    { ...width, text: String(geometry.width) },
    { ...height, text: `${geometry.height}${originals}` },
  ];
}

/**
 * Gives the JSON for the converted images, and the rules that found their field. Unless `trustsRest`, a fault with the
 * code `REFUSED` says that it seems to hold coordinates for which there is no rule.
 */
export function followImages(
  annotation: Annotation,
  rules: readonly BoxRule[],
  trustsRest: boolean,
): { data: Buffer; used: BoxRule[] } {
  const { name, bytes, images } = annotation;
  const found = survey(parseSpans(bytes), name, rules);
  const used = found.named.map(({ rule }) => rule);
  if (!images.some(movesPixels)) return { data: bytes, used };
  if (!trustsRest) refuseSuspects(found, annotation);
  const sized = found.sizes.flatMap((size) => {
    const image = imageOfSize(images, size);
    return image ? { size, image } : [];
  });
  let edits = sized.flatMap(({ size, image }) => resize(bytes, size, image));
  for (const rule of new Set(used)) {
    if (rule.layout === 'none') continue;
    const shapes = found.named.flatMap((one) => (one.rule === rule ? shapesIn(one.node, rule) : []));
    const [image, ...others] = sized.length > 0 ? sized.map((one) => one.image) : images;
    if (
      shapes.length > 0 &&
      others.some((other) => !isSameSize(other, image) || other.orientation !== image.orientation)
    )
      throw new Error(`${rule.field} may belong to any of several images that differ; keep one with --fields`);
    edits = edits.concat(moveShapes(shapes, image));
  }
  return { data: edits.length > 0 ? applyEdits(bytes, edits) : bytes, used };
}
