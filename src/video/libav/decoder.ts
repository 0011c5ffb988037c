// The decoder that runs in the process. It must have the process to itself: see log.ts.
import { describeError, errorCode } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import { explainUnreadable } from '../complaints.js';
import { planConversion } from '../convert/conversion.js';
import { type Decoder, type OpenVideo, type Streams, urlOf, type VideoBytes, X264_OPTIONS } from '../decoder.js';
import { ImageEncoder } from '../consume/encoder.js';
import { filtersFor } from '../convert/filters.js';
import type { EncoderTask, VideoEncoder } from '../encode/encoder.js';
import { allocated, type AvFrame, check, GLOBAL_HEADER, type Libav, SEARCH_CHILDREN } from './binding.js';
import { Codec } from './codec.js';
import { Converter, Graph } from './converter.js';
import { Demuxer, describeStreams } from './demuxer.js';
import { LibavEncoder } from './encoder.js';
import { LibavLog } from './log.js';
import { type LibavTools, LibavVideo } from './video.js';

const GRABBED = { format: 'png', quality: 100, matrix: 'auto', toneMap: true } as const;

export class LibavDecoder implements Decoder {
  private readonly tools: LibavTools;

  constructor(av: Libav, onProgress: () => void) {
    this.tools = { av, log: new LibavLog(av), converter: new Converter(av), onProgress };
  }

  async open(source: VideoBytes): Promise<OpenVideo> {
    const { log } = this.tools;
    await log.take(); // drops the messages of the video before
    try {
      return new LibavVideo(this.tools, source);
    } catch (error) {
      if (errorCode(error) !== 'UNREADABLE') throw error;
      throw badInput(explainUnreadable([...(await log.take()).errors, describeError(error)]));
    }
  }

  async describe(source: VideoBytes): Promise<Streams> {
    return describeStreams(this.tools.av, source);
  }

  async grab(path: string, seconds: readonly number[], side: number): Promise<Buffer[]> {
    const { av, converter, onProgress } = this.tools;
    const demuxer = new Demuxer(av, path);
    const packet = allocated(new av.Packet());
    let codec: Codec | undefined;
    const decodeUntil = (decoder: Codec, ticks: number): void => {
      for (let hasPacket = true; hasPacket; onProgress()) {
        hasPacket = demuxer.read(packet);
        decoder.send(hasPacket ? packet : null);
        while (decoder.receive()) if (decoder.received.ticks >= ticks) return;
      }
      throw badInput(`cannot read ${path}: it has too few frames`);
    };
    try {
      codec = new Codec(av, demuxer);
      const images: Buffer[] = [];
      for (const ticks of seconds.map((time) => Math.max(0, time) / demuxer.tickSeconds)) {
        demuxer.seek(ticks);
        codec.reset();
        decodeUntil(codec, ticks);
        const picture = codec.picture(undefined);
        const { width, height } = picture;
        const shortSide = Math.ceil(Math.min(width, height) * Math.min(1, side / Math.max(width, height)));
        const encoder = new ImageEncoder({ ...GRABBED, shortSide }, undefined);
        const conversion = planConversion(picture, picture, encoder.target, true);
        const pixels = converter.pixelsOf(codec.received, conversion, filtersFor(conversion, picture));
        images.push(await encoder.encode(pixels, picture));
      }
      return images;
    } finally {
      codec?.close();
      packet.free();
      demuxer.close();
    }
  }

  startEncoder(task: EncoderTask): VideoEncoder {
    return new LibavEncoder(this.tools.av, task, this.tools.onProgress);
  }

  makeClip(path: string, description: string): Promise<void> {
    const { av, onProgress } = this.tools;
    const graph = new Graph(av, description);
    const frame = allocated(new av.Frame());
    const packet = allocated(new av.Packet());
    const encoder = new av.CodecContext();
    const file = new av.FormatContext();
    try {
      const { sink } = graph;
      const timeBase = sink.buffersinkGetTimeBase();
      const codec = av.Codec.findEncoderByName('libx264');
      encoder.allocContext3(codec);
      const size = { width: sink.buffersinkGetWidth(), height: sink.buffersinkGetHeight() };
      Object.assign(encoder, size, {
        timeBase,
        framerate: sink.buffersinkGetFrameRate(),
        pixelFormat: sink.buffersinkGetFormat(),
        flags: GLOBAL_HEADER,
        threadCount: 0,
      });
      for (const [name, value] of Object.entries(X264_OPTIONS)) av.Option.set(encoder, name, value, SEARCH_CHILDREN);
      check(av, encoder.open2Sync(codec, null), 'start x264');
      check(av, file.allocOutputContext2(null, 'mp4', urlOf(path)), `write ${path}`);
      const stream = file.newStream(null);
      stream.codecpar.fromContext(encoder);
      stream.timeBase = timeBase;
      check(av, file.openOutputSync(), `write ${path}`);
      check(av, file.writeHeaderSync(null), `write ${path}`);
      for (let hasFrame = true; hasFrame; frame.unref()) {
        hasFrame = sink.buffersinkGetFrameSync(frame) >= 0;
        frame.pictType = 0 as AvFrame['pictType']; // the source calls every picture a keyframe
        check(av, encoder.sendFrameSync(hasFrame ? frame : null), 'encode');
        while (encoder.receivePacketSync(packet) >= 0) {
          packet.duration = 1n;
          packet.rescaleTs(timeBase, stream.timeBase);
          check(av, file.interleavedWriteFrameSync(packet), `write ${path}`);
        }
        onProgress();
      }
      check(av, file.writeTrailerSync(), `write ${path}`);
      file.closeOutputSync();
      return Promise.resolve();
    } finally {
      for (const handle of [frame, packet]) handle.free();
      for (const handle of [encoder, file]) handle.freeContext();
      graph.close();
    }
  }
}
