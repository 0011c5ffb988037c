// A sketch is all that finding shots needs of one frame: about 6 KB. Each depends on its own frame alone, so the parts
// of a long video can be sketched apart, and their files joined.
import { closeSync, fstatSync, openSync, writeFileSync } from 'node:fs';
import type { Size } from '../../image/geometry.js';
import { BLOCK, type Measures, newPlane, type Plane } from '../../image/measures.js';
import { readAt } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import type { FrameConsumer, SelectedFrame } from '../consume/consumer.js';
import type { ImageTarget } from '../convert/conversion.js';
import { type Edges, findEdges } from './bars.js';

const GRID_CELLS = 96 * 56;
/** A cell of colour covers this many cells of luma each way. */
const COLOUR_SCALE = 4;
/** Detail is measured on a picture that is this many times as fine as the grid. */
const DETAIL_SCALE = 3;
/** Detail and edges are measured on keyframes, and on the first frame in each stretch of this length. */
const DETAIL_SECONDS = 0.5;
/** The time as a double. Then, as 32-bit numbers, the frame's number, the picture's size, whether it has detail, and its edges. */
const HEADER_BYTES = 8 + 4 * (4 + 8);
const KEPT_SKETCHES = 1024;

const TARGET: ImageTarget = {
  image: { format: 'jpg', quality: 95, matrix: 'auto', toneMap: false },
  wantsRgb: false,
  isRough: true,
};

export interface Sketch {
  seconds: number;
  /** From 0 for black to 255 for white. */
  luma: Plane;
  /** Cb above Cr. */
  colour: Plane;
  /** Whether the two fields below were measured. */
  hasDetail: boolean;
  /** A number for each block of `luma`. */
  detail: Plane;
  edges: Edges;
}

const divided = ({ width, height }: Size, by: number): Size => ({ width: width / by, height: height / by });

/** Whole blocks, in about the picture's shape. */
function gridOf({ width, height }: Size): Size {
  const inBlocks = (cells: number): number => BLOCK * Math.min(28, Math.max(3, Math.round(cells / BLOCK)));
  const across = inBlocks(Math.sqrt((GRID_CELLS * width) / height));
  return { width: across, height: inBlocks(GRID_CELLS / across) };
}

/** Where the parts of a sketch lie in its bytes. */
class Layout {
  readonly grid: Size;
  readonly bytes: number;
  private readonly colourAt: number;
  private readonly detailAt: number;

  constructor(size: Size) {
    const cells = (this.grid = gridOf(size)).width * this.grid.height;
    this.colourAt = HEADER_BYTES + cells;
    this.detailAt = this.colourAt + (2 * cells) / COLOUR_SCALE ** 2;
    this.bytes = 8 * Math.ceil((this.detailAt + cells / BLOCK ** 2) / 8);
  }

  view(buffer: ArrayBuffer): Sketch {
    const part = (from: number, to: number): Uint8Array<ArrayBuffer> => new Uint8Array(buffer, from, to - from);
    const colour = divided(this.grid, COLOUR_SCALE);
    return {
      seconds: new Float64Array(buffer, 0, 1)[0],
      hasDetail: new Uint32Array(buffer, 20, 1)[0] === 1,
      edges: new Uint32Array(buffer, 24, 8),
      luma: newPlane(this.grid, part(HEADER_BYTES, this.colourAt)),
      colour: newPlane({ width: colour.width, height: 2 * colour.height }, part(this.colourAt, this.detailAt)),
      detail: newPlane(divided(this.grid, BLOCK), part(this.detailAt, this.bytes)),
    };
  }
}

const FULL_RANGE = Uint8ClampedArray.from({ length: 256 }, (_, level) => ((level - 16) * 255) / 219);

class Sketcher {
  private readonly buffer: ArrayBuffer;
  private readonly sketch: Sketch;
  private readonly fine: Plane;
  private readonly colours: Plane[];
  private lastSeconds = -Infinity;

  constructor(
    { width, height }: Size,
    private readonly measures: Measures,
  ) {
    const layout = new Layout({ width, height });
    this.buffer = new ArrayBuffer(layout.bytes);
    this.sketch = layout.view(this.buffer);
    this.fine = newPlane(divided(layout.grid, 1 / DETAIL_SCALE));
    const colour = this.sketch.colour.data as Uint8Array<ArrayBuffer>;
    this.colours = [0, colour.length / 2].map((at) =>
      newPlane(divided(layout.grid, COLOUR_SCALE), colour.subarray(at)),
    );
  }

  /** The bytes are valid until the next call. */
  draw({ frame, seconds, width, height, picture, isKey, pixels }: SelectedFrame, isFilling: boolean): Uint8Array {
    const { measures, sketch, fine } = this;
    const { planes, strides, conversion } = pixels;
    const isFullRange = conversion.pixels === 'full' || picture.fullRange;
    const luma = { data: planes[0], stride: strides[0], width, height };
    new Float64Array(this.buffer, 0, 1)[0] = seconds;
    // Every other row is enough of colour, and of luma where a cell still gets four.
    const isTall = height >= 8 * sketch.luma.height;
    measures.averageAreas(
      isTall ? { ...luma, stride: 2 * luma.stride, height: Math.ceil(height / 2) } : luma,
      sketch.luma,
    );
    const half = { width: Math.ceil(width / 2), height: Math.ceil(height / 4) };
    for (const i of [0, 1])
      measures.averageAreas({ data: planes[1 + i], stride: 2 * strides[1 + i], ...half }, this.colours[i]);
    const { data } = sketch.luma;
    if (!isFullRange) for (let i = 0; i < data.length; i++) data[i] = FULL_RANGE[data[i]];
    // Parts begin at keyframes, so this does not depend on how the video is divided.
    const isDue = isKey || Math.floor(seconds / DETAIL_SECONDS) > Math.floor(this.lastSeconds / DETAIL_SECONDS);
    const hasDetail = isDue && !isFilling;
    this.lastSeconds = seconds;
    new Uint32Array(this.buffer, 8, 4).set([frame, width, height, Number(hasDetail)]);
    if (hasDetail) {
      measures.averageAreas(luma, fine);
      measures.measureDetail(fine, sketch.detail);
      if (!isFullRange)
        sketch.detail.data.set(sketch.detail.data.map((level) => FULL_RANGE[Math.min(255, level + 16)]));
      sketch.edges.set(
        findEdges(measures, luma, (level) => (isFullRange ? level : 16 + Math.round((219 * level) / 255))),
      );
    }
    return new Uint8Array(this.buffer);
  }
}

/** `isFilling` says that the frames lie between others that have been sketched. */
export function sketchWriter(path: string, measures: Measures, isFilling: boolean): FrameConsumer<{ bytes: number }> {
  const fd = openSync(path, 'w');
  let sketcher: Sketcher | undefined;
  return {
    target: TARGET,
    take: (frame) => writeFileSync(fd, (sketcher ??= new Sketcher(frame, measures)).draw(frame, isFilling)),
    finish() {
      closeSync(fd);
      return { bytes: 0 };
    },
    abort: () => closeSync(fd),
  };
}

/** Reads a video's sketches in the order of their frames, and keeps the latest. The caller must close it. */
export class Sketches {
  /** Each sketch's number in the video. */
  readonly frames: Uint32Array;
  /** Of the video's pictures, and of `Sketch.luma`. */
  readonly size: Size;
  readonly grid: Size;
  private readonly fds: number[] = [];
  /** Each sketch's place in its file, times the number of files, plus the file's index. */
  private readonly places: Uint32Array;
  private readonly layout: Layout;
  private readonly kept: ({ index: number; sketch: Sketch } | undefined)[] = [];

  constructor(
    paths: readonly string[],
    private readonly onRead: () => void,
  ) {
    try {
      for (const path of paths) this.fds.push(openSync(path, 'r'));
      const numberAt = (fd: number, position: number): number =>
        new Uint32Array(Uint8Array.from(readAt(fd, position, 4)).buffer)[0];
      this.size = { width: numberAt(this.fds[0], 12), height: numberAt(this.fds[0], 16) };
      const { grid, bytes } = (this.layout = new Layout(this.size));
      const counts = this.fds.map((fd) => fstatSync(fd).size / bytes);
      if (!counts.every(Number.isInteger)) throw new Error(`the temporary file ${paths[0]} is cut short`);
      const keys = new BigUint64Array(sumOf(counts, (count) => count));
      for (let file = 0, at = 0; file < paths.length; file++)
        for (let place = 0; place < counts[file]; place++)
          keys[at++] =
            (BigInt(numberAt(this.fds[file], place * bytes + 8)) << 32n) | BigInt(place * paths.length + file);
      keys.sort();
      this.grid = grid;
      this.frames = Uint32Array.from(keys, (key) => Number(key >> 32n));
      this.places = Uint32Array.from(keys, (key) => Number(BigInt.asUintN(32, key)));
    } catch (error) {
      this.close();
      throw error;
    }
  }

  at(index: number): Sketch {
    const slot = index % KEPT_SKETCHES;
    if (this.kept[slot]?.index !== index) {
      const { fds, places, layout } = this;
      const bytes = Buffer.allocUnsafeSlow(layout.bytes);
      readAt(
        fds[places[index] % fds.length],
        Math.floor(places[index] / fds.length) * bytes.length,
        bytes.length,
        bytes,
      );
      this.kept[slot] = { index, sketch: layout.view(bytes.buffer) };
      this.onRead();
    }
    return this.kept[slot]!.sketch;
  }

  close(): void {
    for (const fd of this.fds) closeSync(fd);
  }
}
