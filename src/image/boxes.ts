// Coordinates in JSON: how they are recognised, and how they move with an image.
import type { BoxRule } from './box-rules.js';
import { type Edit, isNumber, type JsonNode, type JsonNumber } from './json-spans.js';
import { placedPoint, type Placement, type Point } from './placement.js';

type Shape = { layout: 'xyxy' | 'xywh' | 'xy'; numbers: JsonNumber[] };

const COORDINATE_NAME =
  /box|key_?point|landmark|polygon|segmentation|contour|vertices|(^|_)(rect(angle)?|point|joint|roi|quad|poly|corner|kp|kpt|pt)s?(_|\d|$)|xyxy|xywh/;
const CENTRE_KEY = /^(c[xy]|[xy]_?c(ent(er|re))?|cent(er|re)_?[xy])$/i;
const NAMED_SHAPES = [
  ['xyxy', 'xmin ymin xmax ymax', 'x1 y1 x2 y2', 'x0 y0 x1 y1', 'left top right bottom'],
  ['xywh', 'x y width height', 'x y w h', 'left top width height'],
  ['xy', 'x y'],
].flatMap(([layout, ...lists]) => lists.map((list) => ({ layout: layout as Shape['layout'], keys: list.split(' ') })));

/** The box or point of an object whose keys tell its layout. */
export function namedShape(object: Map<string, JsonNode>): Shape | undefined {
  const numbers = new Map<string, JsonNumber>();
  for (const [key, child] of object) {
    if (!isNumber(child)) continue;
    // `XMin` and `bbox_xmin` are `xmin`, and `bbox_width` goes before the image's `width`.
    const plain = key.toLowerCase().replace(/^b?box|_/g, '');
    if (!numbers.has(plain) || /box/i.test(key)) numbers.set(plain, child);
  }
  const found = NAMED_SHAPES.find(({ keys }) => keys.every((key) => numbers.has(key)));
  return found && { layout: found.layout, numbers: found.keys.map((key) => numbers.get(key)!) };
}

/** The numbers of a box that is given by its centre, for which there is no layout. */
export function centredBox(object: Map<string, JsonNode>): JsonNumber[] | undefined {
  const numbers = [...object].flatMap(([key, child]) => (isNumber(child) && CENTRE_KEY.test(key) ? child : []));
  return numbers.length > 1 && ['w', 'width'].some((key) => object.has(key)) ? numbers : undefined;
}

export const isCoordinateName = (key: string): boolean =>
  COORDINATE_NAME.test(key.replace(/(?<=[a-z])(?=[A-Z])|[ -]/g, '_').toLowerCase());

/** Whether the numbers are shares of the image's sides, and not pixels. They may overshoot a little. */
export const areShares = (numbers: JsonNumber[]): boolean => numbers.every(({ value }) => Math.abs(value) < 1.5);

/** Data sets mark what is not labelled with -1, or with a box of zeros. */
export const isAbsent = ({ layout, numbers }: Shape): boolean =>
  numbers.every(({ value }) => value === -1) || (layout !== 'xy' && numbers.every(({ value }) => value === 0));

function shapesInList(list: JsonNumber[], { field, layout }: BoxRule): Shape[] {
  const step = layout.length;
  const hasVisibility = list.length % 3 === 0 && list.every(({ value }, i) => i % 3 < 2 || [0, 1, 2].includes(value));
  // One box or point may be followed by a score or a class.
  const isOne = list.length > step && list.length < 2 * step;
  if (layout === 'xy' && !isOne && hasVisibility && (list.length % 2 === 1 || /key_?point/i.test(field)))
    throw new Error(`${field} seems to hold x, y and visibility; give --boxes ${field}:xyv`);
  if (!isOne && list.length % step !== 0)
    throw new Error(`${field} has a list of ${list.length} numbers, which --boxes ${field}:${layout} does not fit`);
  const groups = Array.from({ length: Math.floor(list.length / step) }, (_, i) => list.slice(i * step, (i + 1) * step));
  if (layout !== 'xyv') return groups.map((numbers) => ({ layout: layout as Shape['layout'], numbers }));
  // COCO's points that are not labelled are all zeros.
  return groups
    .filter((numbers) => numbers.some(({ value }) => value !== 0))
    .map((numbers) => ({ layout: 'xy', numbers: numbers.slice(0, 2) }));
}

export function shapesIn(node: JsonNode, rule: BoxRule): Shape[] {
  if (node instanceof Map) {
    if (node.has('counts'))
      throw new Error(`${rule.field} holds a run-length mask, which cannot be moved; give --boxes ${rule.field}:none`);
    const shape = namedShape(node);
    if (!shape && centredBox(node))
      throw new Error(`${rule.field} has a box with a centre, which cannot be moved; give --boxes ${rule.field}:none`);
    return shape ? [shape] : [...node.values()].flatMap((child) => shapesIn(child, rule));
  }
  if (!Array.isArray(node)) return [];
  const end = node.findIndex((child) => !isNumber(child));
  if (end === 0 && node.some(isNumber) && node.every((child) => child === null || isNumber(child)) && node.length > 3)
    throw new Error(`${rule.field} has a list that does not start with its coordinates`);
  if (end === 0 || node.length === 0) return node.flatMap((child) => shapesIn(child, rule));
  if (end > 0 && node.slice(end).filter(isNumber).length > 1)
    throw new Error(`${rule.field} has a list with gaps among its numbers`);
  return shapesInList(node.slice(0, end < 0 ? undefined : end) as JsonNumber[], rule);
}

export function moveShapes(shapes: Shape[], placement: Placement): Edit[] {
  const inShares = areShares(shapes.flatMap(({ numbers }) => numbers));
  const { width, height, geometry } = placement;
  const move = (x: number, y: number): Point => {
    if (!inShares) return placedPoint(placement, x, y);
    const point = placedPoint(placement, x * width, y * height);
    return [point[0] / geometry.width, point[1] / geometry.height];
  };
  return shapes
    .filter((shape) => !isAbsent(shape))
    .flatMap(({ layout, numbers }) => {
      const [a, b, c, d] = numbers.map(({ value }) => value);
      let moved: number[] = move(a, b);
      if (layout !== 'xy') {
        const other = layout === 'xywh' ? move(a + c, b + d) : move(c, d);
        const low = other.map((value, i) => Math.min(value, moved[i]));
        const high = other.map((value, i) => Math.max(value, moved[i]) - (layout === 'xywh' ? low[i] : 0));
        moved = [...low, ...high];
      }
      return numbers.flatMap(({ value, start, end }, i) => {
        if (Math.abs(moved[i] - value) < 1e-9) return [];
        return { start, end, text: String(Number(moved[i].toFixed(inShares ? 7 : 3))) };
      });
    });
}

export function scaleAreas(areas: JsonNumber[], { width, height, geometry: { scaled } }: Placement): Edit[] {
  const factor = (scaled.width * scaled.height) / (width * height);
  if (factor === 1) return [];
  return areas.map(({ value, start, end }) => ({ start, end, text: String(Number((value * factor).toFixed(3))) }));
}
