// Hands decoded frames to an encoder: as they are, or through libavfilter.
import type { Conversion } from '../convert/conversion.js';
import type { Pixels } from '../decoder.js';
import { allocated, type AvFilter, type AvFilterGraph, type AvFrame, check, type Libav } from './binding.js';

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

/** Filters keep nothing from one frame to the next, so a graph serves every video that needs the same. */
export class Converter {
  private readonly converted: AvFrame;
  private graph: Graph | undefined;
  private source: AvFilter | undefined;

  constructor(private readonly av: Libav) {
    this.converted = allocated(new av.Frame());
  }

  /** The pixels are valid until the next call, and only as long as `frame` is. */
  pixelsOf(frame: AvFrame, conversion: Conversion, filters: readonly string[]): Pixels {
    // A bottom-up picture has a negative stride, which a Buffer cannot view, so it is copied.
    const isUpsideDown = filters.length > 0 ? filters.includes('vflip') : frame.linesize[0] < 0;
    const all = isUpsideDown ? [...filters, 'copy'] : filters;
    const result = all.length > 0 ? this.filter(frame, all) : frame;
    // A video's encoder takes the frame itself, and views of its planes would keep the garbage collector busy.
    if (conversion.matrix) return { conversion, planes: [], strides: [], handle: result };
    return { conversion, planes: result.data!, strides: result.linesize };
  }

  private filter(frame: AvFrame, filters: readonly string[]): AvFrame {
    const { av, converted } = this;
    const source = `video_size=${frame.width}x${frame.height}:pix_fmt=${frame.format}:colorspace=${frame.colorSpace}:range=${frame.colorRange}:time_base=1/25`;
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
    return converted;
  }
}
