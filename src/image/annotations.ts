// Keeps a sample's JSON true to its images: their size, and coordinates on them.
import { attempt } from '../io/errors.js';
import { FaultError } from '../io/faults.js';
import type { BoxRule } from './box-rules.js';
import {
  areShares,
  centredBox,
  isAbsent,
  isCoordinateName,
  moveShapes,
  namedShape,
  scaleAreas,
  shapesIn,
} from './boxes.js';
import { applyEdits, type Edit, isNumber, type JsonNode, type JsonNumber, parseSpans } from './json-spans.js';
import { movesPixels, placedPoint, type Placement, type Stored, swapsSides, uprightSize } from './placement.js';
import { isSameSize, planStill } from './still-geometry.js';

interface Findings {
  sizes: { width: JsonNumber; height: JsonNumber; keys: string[]; hasOriginal: boolean; isAtTop: boolean }[];
  named: { rule: BoxRule; node: JsonNode }[];
  /** COCO's `area`, by the `bbox` beside it. */
  areas: Map<JsonNode, JsonNumber>;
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

const SIZE_KEYS = [
  'width height',
  'WIDTH HEIGHT',
  'image_width image_height',
  'img_width img_height',
  'imageWidth imageHeight',
].map((pair) => pair.split(' '));

export const isJsonName = (field: string): boolean => /(^|\.)json$/i.test(field);

function survey(root: JsonNode, name: string, rules: readonly BoxRule[]): Findings {
  const found: Findings = { sizes: [], named: [], areas: new Map(), suspects: new Map() };
  const suspect = (path: string, numbers: JsonNumber[]): void => {
    const all = found.suspects.get(path) ?? [];
    for (const number of numbers) all.push(number);
    found.suspects.set(path, all);
  };
  /** `owner` is the path of the nearest key whose name speaks of coordinates. */
  const visit = (node: JsonNode, path: string, owner: string | undefined): void => {
    const rule = rules.find(({ field }) => path === field || path.endsWith(`.${field}`));
    if (rule) {
      found.named.push({ rule, node });
      if (node instanceof Map) noteSizes(node, namedShape(node)?.numbers);
      if (rule.layout !== 'none') visitInShapes(node, path);
    } else if (Array.isArray(node)) {
      const numbers = node.filter(isNumber);
      if (owner && numbers.length > 1) suspect(path, numbers);
      for (const child of node) if (!isNumber(child)) visit(child, path, owner);
    } else if (node instanceof Map) {
      const shape = namedShape(node);
      const numbers = shape && (owner || shape.layout !== 'xy') ? shape.numbers : centredBox(node);
      if (numbers) suspect(path, numbers);
      // A run-length mask, whatever its name.
      const size = node.has('counts') && node.get('size');
      if (!owner && Array.isArray(size) && size.length === 2) suspect(path, size.filter(isNumber));
      noteSizes(node, numbers);
      const [bbox, area] = [node.get('bbox'), node.get('area')];
      if (bbox && isNumber(area)) found.areas.set(bbox, area);
      visitChildren(node, path, owner);
    }
  };
  const visitChildren = (node: Map<string, JsonNode>, path: string, owner: string | undefined): void => {
    for (const [key, child] of node) {
      if (rules.length === 0 && (child === null || isNumber(child))) continue;
      const below = `${path}.${key}`;
      visit(child, below, isCoordinateName(key) ? below : owner);
    }
  };
  /** A rule moves only the own numbers of an object that is a box, so what else that holds needs other rules. */
  const visitInShapes = (node: JsonNode, path: string): void => {
    if (Array.isArray(node)) for (const child of node) visitInShapes(child, path);
    else if (!(node instanceof Map)) return;
    else if (namedShape(node)) visitChildren(node, path, undefined);
    else for (const [key, child] of node) visitInShapes(child, `${path}.${key}`);
  };
  const noteSizes = (node: Map<string, JsonNode>, ofBox: readonly JsonNumber[] = []): void => {
    for (const keys of SIZE_KEYS) {
      const [width, height] = keys.map((key) => node.get(key));
      if (!isNumber(width) || !isNumber(height) || ofBox.includes(width)) continue;
      const hasOriginal = keys.some((key) => node.has(`original_${key}`));
      found.sizes.push({ width, height, keys, hasOriginal, isAtTop: node === root });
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

function resize(
  bytes: Buffer,
  { width, height, keys, hasOriginal }: Findings['sizes'][0],
  { geometry }: Placement,
): Edit[] {
  if (width.value === geometry.width && height.value === geometry.height) return [];
  const quotes = ({ isQuoted }: JsonNumber): number => (isQuoted ? 1 : 0);
  const old = (one: JsonNumber): string => bytes.toString('latin1', one.start - quotes(one), one.end + quotes(one));
  const originals = hasOriginal ? '' : `,"original_${keys[0]}":${old(width)},"original_${keys[1]}":${old(height)}`;
  return [
    { ...width, text: String(geometry.width) },
    {
      ...height,
      end: height.end + quotes(height),
      text: `${geometry.height}${'"'.repeat(quotes(height))}${originals}`,
    },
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
    if (areShares(shapes.flatMap(({ numbers }) => numbers))) {
      edits = edits.concat(moveShapes(shapes, image));
      continue;
    }
    const stated = sized.length === 0 && found.sizes.find(({ isAtTop }) => isAtTop);
    if (stated)
      throw new Error(
        `it gives the size ${stated.width.value}x${stated.height.value}, and its image has ${image.width}x${image.height}, ` +
          `so ${rule.field} may be measured on either; --boxes ${rule.field}:none leaves it`,
      );
    const areas = found.named.flatMap((one) => (one.rule === rule && found.areas.get(one.node)) || []);
    edits = edits.concat(moveShapes(shapes, image), scaleAreas(areas, image));
  }
  return { data: edits.length > 0 ? applyEdits(bytes, edits) : bytes, used };
}

/**
 * The points and the boxes' corners, in shares of the upright picture's sides. Without a rule, and unless `trustsRest`, it
 * gives those whose keys tell their layout, and lists the paths of the others.
 */
export function shapesOn(
  picture: Stored,
  name: string,
  bytes: Buffer,
  rules: readonly BoxRule[],
  trustsRest = false,
): { shapes: number[][]; undrawn: string[] } {
  const root = parseSpans(bytes);
  const { sizes, suspects } = survey(root, name, rules);
  const guessed = [...(trustsRest ? [] : suspects.keys())].map((field): BoxRule => ({ field, layout: 'none' }));
  const { named } = survey(root, name, [...rules, ...guessed]);
  const whole = { ...picture, geometry: planStill(uprightSize(picture), {}) };
  const image = sizes.map((size) => imageOfSize([whole], size)).find(Boolean) ?? whole;
  const undrawn: string[] = [];
  const shapes = [...rules.filter(({ layout }) => layout !== 'none'), ...guessed].flatMap((rule) => {
    const own = attempt(() => named.flatMap((one) => (one.rule === rule ? shapesIn(one.node, rule) : [])));
    if (!own || own.some(({ layout }) => (layout as string) === 'none')) {
      undrawn.push(rule.field.startsWith(`${name}.`) ? rule.field.slice(name.length + 1) : rule.field);
      return [];
    }
    const unit = areShares(own.flatMap(({ numbers }) => numbers)) ? image : { width: 1, height: 1 };
    const place = (x: number, y: number): number[] => {
      const point = placedPoint(image, x * unit.width, y * unit.height);
      return [point[0] / whole.geometry.width, point[1] / whole.geometry.height];
    };
    return own
      .filter((shape) => !isAbsent(shape))
      .map(({ layout, numbers }) => {
        const [a, b, c, d] = numbers.map(({ value }) => value);
        return layout === 'xy'
          ? place(a, b)
          : [...place(a, b), ...(layout === 'xywh' ? place(a + c, b + d) : place(c, d))];
      });
  });
  return { shapes, undrawn };
}
