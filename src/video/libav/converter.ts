// Hands decoded frames to an encoder: as they are, or through libavfilter.
import type { Conversion } from '../convert/conversion.js';
import type { Pixels } from '../decoder.js';
import { allocated, type AvFilter, type AvFilterGraph, check, type Libav } from './binding.js';
import { type FrameHandle, takeFrame } from './handles.js';

export const KEEP_SOURCE = 8;

/** A filter graph that ends in a sink. */
export class Graph {
  readonly sink: AvFilter;
  private readonly graph: AvFilterGraph;

  constructor(
    av: Libav,
    readonly description: string,
  ) {
    this.graph = allocated(new av.FilterGraph());
    this.graph.nbThreads = 1;
    const parsed = this.graph.parse2(`${description},buffersink@out`);
    const code = parsed < 0 ? parsed : this.graph.configSync();
    if (code < 0) this.close();
    check(av, code, `set up the filters ${description}`);
    this.sink = this.filter('buffersink@out');
  }

  filter(name: string): AvFilter {
    return this.graph.getFilter(name)!;
  }

  close(): void {
    this.graph.free();
  }
}

/** Views of the planes keep the garbage collector busy, so they are made only for a consumer that asks. */
class FramePixels implements Pixels {
  readonly handle: FrameHandle['frame'];
  readonly struct: ArrayBuffer | undefined;

  constructor(
    readonly conversion: Conversion,
    { frame, struct }: FrameHandle,
  ) {
    this.handle = frame;
    this.struct = struct;
  }

  get planes(): Uint8Array[] {
    return this.handle.data!;
  }

  get strides(): number[] {
    return this.handle.linesize;
  }
}

/** Filters keep nothing from one frame to the next, so a graph serves every video that needs the same. */
export class Converter {
  private readonly converted: FrameHandle;
  private graph: Graph | undefined;
  private source: AvFilter | undefined;

  constructor(private readonly av: Libav) {
    this.converted = takeFrame(av);
  }

  /** The pixels are valid until the next call, and only as long as `frame` is. */
  pixelsOf(frame: FrameHandle, conversion: Conversion, filters: readonly string[]): Pixels {
    // A bottom-up picture has a negative stride, which a Buffer cannot view, so it is copied.
    const isUpsideDown = filters.length > 0 ? filters.includes('vflip') : frame.lumaStride < 0;
    const all = isUpsideDown ? [...filters, 'copy'] : filters;
    return new FramePixels(conversion, all.length > 0 ? this.filter(frame, all) : frame);
  }

  filter({ frame, width, height, format, matrix, range }: FrameHandle, filters: readonly string[]): FrameHandle {
    const { av } = this;
    const converted = this.converted.frame;
    const source = `video_size=${width}x${height}:pix_fmt=${format}:colorspace=${matrix}:range=${range}:time_base=1/25`;
    const description = [`buffer@in=${source}`, ...filters].join();
    if (this.graph?.description !== description) {
      this.graph?.close();
      this.graph = undefined; // in case the next line throws
      this.graph = new Graph(av, description);
      this.source = this.graph.filter('buffer@in');
    }
    converted.unref();
    check(av, this.source!.buffersrcAddFrameSync(frame, KEEP_SOURCE as never), 'filter a frame');
    check(av, this.graph.sink.buffersinkGetFrameSync(converted), 'filter a frame');
    return this.converted;
  }
}
