// Encodes pictures in the process.
import { type Pixels, urlOf } from '../decoder.js';
import { encoderOptions, ENCODERS, type EncoderTask, rateFor, type VideoEncoder } from '../encode/encoder.js';
import {
  allocated,
  type AvCodecContext,
  type AvFormatContext,
  type AvFrame,
  type AvPacket,
  type AvStream,
  check,
  END_OF_FILE,
  GLOBAL_HEADER,
  type Libav,
  SEARCH_CHILDREN,
  TRY_AGAIN,
} from './binding.js';
import { Graph, KEEP_SOURCE } from './converter.js';
import { DISPLAY_MATRIX } from './demuxer.js';

const YUV420P = 0;
const LIMITED_RANGE = 1;
const HVC1 = Buffer.from('hvc1').readUInt32LE();

/** What a file keeps of the video that its frames come from. */
interface Original {
  /** For its pixel format and range. */
  frame: AvFrame;
  displayMatrix: Buffer | null;
  sound: AvStream[];
}

export class LibavEncoder implements VideoEncoder {
  private readonly context: AvCodecContext;
  private readonly file: AvFormatContext;
  private readonly frame: AvFrame;
  private readonly filtered: AvFrame;
  private readonly packet: AvPacket;
  private readonly stream: AvStream;
  private readonly graph: Graph | undefined;
  private readonly copies = new Map<AvStream, AvStream>();
  private isWriting = false;
  private frames = 0n;

  constructor(
    private readonly av: Libav,
    private readonly task: EncoderTask,
    private readonly onProgress: () => void,
    original?: Original,
  ) {
    const format = original?.frame.format ?? YUV420P;
    const { path, encoding, input, output, filters, colours } = task;
    const name = ENCODERS[encoding.codec];
    const context = (this.context = new av.CodecContext());
    const file = (this.file = new av.FormatContext());
    this.frame = allocated(new av.Frame());
    this.filtered = allocated(new av.Frame());
    this.packet = allocated(new av.Packet());
    process.env.SVT_LOG = '1'; // it prints its settings otherwise
    try {
      Object.assign(this.frame, { width: input.width, height: input.height, format });
      check(av, this.frame.getBuffer(), 'make room for a frame');
      const source = `buffer@in=video_size=${input.width}x${input.height}:pix_fmt=${format}:time_base=1/25`;
      this.graph = filters.length > 0 ? new Graph(av, [source, ...filters].join()) : undefined;
      const codec = av.Codec.findEncoderByName(name);
      const rate = rateFor(task);
      context.allocContext3(codec);
      Object.assign(context, {
        width: output.width,
        height: output.height,
        timeBase: { num: rate.den, den: rate.num },
        framerate: rate,
        pixelFormat: format,
        sampleAspectRatio: { num: 1, den: 1 },
        colorRange: original?.frame.colorRange ?? LIMITED_RANGE,
        colorPrimaries: colours.primaries,
        colorTrc: colours.transfer,
        colorSpace: colours.matrix,
        flags: GLOBAL_HEADER,
        threadCount: 1,
      });
      // libav's default asks for closed groups, and setting `flags` has cleared that.
      for (const [option, value] of Object.entries({ ...encoderOptions(task), flags: '+cgop' }))
        check(av, av.Option.set(context, option, value, SEARCH_CHILDREN), `give ${name} the ${option} ${value}`);
      check(av, context.open2Sync(codec, null), `start ${name} for ${output.width}x${output.height}`);
      check(av, file.allocOutputContext2(null, 'mp4', urlOf(path)), `write ${path}`);
      this.stream = file.newStream(null);
      this.stream.codecpar.fromContext(context);
      if (encoding.codec === 'hevc') this.stream.codecpar.codecTag = HVC1;
      this.stream.timeBase = context.timeBase;
      if (original?.displayMatrix)
        this.stream.codecpar.addCodedSideData(DISPLAY_MATRIX as never, original.displayMatrix);
      for (const track of original?.sound ?? []) {
        const copy = file.newStream(null);
        check(av, track.codecpar.copy(copy.codecpar), 'copy sound');
        copy.timeBase = track.timeBase;
        this.copies.set(track, copy);
      }
      check(av, file.openOutputSync(), `write ${path}`);
      this.isWriting = true;
      check(av, file.writeHeaderSync(null), `write ${path}`);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The pixels are copied, so nothing else of a decoded frame can reach the encoder. */
  write(pixels: Pick<Pixels, 'handle'>): void {
    const { av, frame, filtered, graph } = this;
    check(av, frame.makeWritable(), 'make room for a frame');
    check(av, frame.copy(pixels.handle as AvFrame), 'copy a frame');
    frame.pts = this.frames++;
    if (!graph) return this.send(frame);
    check(av, graph.filter('buffer@in').buffersrcAddFrameSync(frame, KEEP_SOURCE as never), 'filter a frame');
    check(av, graph.sink.buffersinkGetFrameSync(filtered), 'filter a frame');
    this.send(filtered);
    filtered.unref();
  }

  /** Adds a packet of one of the original's sound tracks. */
  copy(packet: AvPacket, track: AvStream): void {
    const { index, timeBase } = this.copies.get(track)!;
    packet.streamIndex = index;
    packet.rescaleTs(track.timeBase, timeBase);
    check(this.av, this.file.interleavedWriteFrameSync(packet), `write ${this.task.path}`);
  }

  finish(): void {
    this.send(null);
    check(this.av, this.file.writeTrailerSync(), `write ${this.task.path}`);
  }

  close(): void {
    if (this.isWriting) this.file.closeOutputSync();
    for (const handle of [this.frame, this.filtered, this.packet]) handle.free();
    for (const handle of [this.context, this.file]) handle.freeContext();
    this.graph?.close();
  }

  private send(frame: AvFrame | null): void {
    const { av, context, packet } = this;
    check(av, context.sendFrameSync(frame), 'encode');
    for (let code; (code = context.receivePacketSync(packet)) !== TRY_AGAIN && code !== END_OF_FILE;) {
      check(av, code, 'encode');
      packet.duration = 1n;
      packet.rescaleTs(context.timeBase, this.stream.timeBase);
      check(av, this.file.interleavedWriteFrameSync(packet), `write ${this.task.path}`);
      this.onProgress();
    }
  }
}
