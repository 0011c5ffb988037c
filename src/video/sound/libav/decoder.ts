// Decodes sound packets, and gives the sound one shape whatever it has in the file.
import { badInput } from '../../../io/faults.js';
import {
  allocated,
  type AvCodecContext,
  type AvFilter,
  type AvFilterGraph,
  type AvFrame,
  type AvPacket,
  type AvStream,
  check,
  END_OF_FILE,
  isShortage,
  type Libav,
  ticksOf,
  TRY_AGAIN,
} from '../../libav/binding.js';
import type { Recording } from '../recording.js';
import { filtersTo, type PcmShape } from '../track.js';
import { layoutName, tickSecondsOf } from './file.js';

const FRAME_IS_CORRUPT = 1;
const UNSPECIFIED_ORDER = 0;

export class SoundDecoder {
  private readonly context: AvCodecContext;
  private readonly frame: AvFrame;

  constructor(
    private readonly av: Libav,
    stream: AvStream,
    private readonly complain: (cause: string) => void,
  ) {
    const codec = av.Codec.findDecoder(stream.codecpar.codecId);
    if (!codec) throw badInput('libav has no decoder for it');
    const context = (this.context = new av.CodecContext());
    context.allocContext3(codec);
    context.parametersToContext(stream.codecpar);
    context.threadCount = 1;
    context.pktTimebase = stream.timeBase;
    const code = context.open2Sync(codec, null);
    if (code < 0) {
      context.freeContext();
      if (isShortage(code)) check(av, code, 'start a decoder');
      throw badInput(`its header cannot be used: ${av.FFmpegError.strerror(code)}`);
    }
    this.frame = allocated(new av.Frame());
  }

  /** Each frame is valid until the next. Null gives what the decoder holds back. */
  *decode(packet: AvPacket | null): Generator<AvFrame> {
    const { context, frame } = this;
    let code = context.sendPacketSync(packet);
    let hasFailed = false;
    for (let failures = 0; failures < 100 && code !== END_OF_FILE;) {
      if (isShortage(code)) check(this.av, code, 'decode');
      if (code < 0) failures++;
      if (code < 0 && !hasFailed) this.complain(this.av.FFmpegError.strerror(code));
      hasFailed ||= code < 0;
      if ((code = context.receiveFrameSync(frame)) === TRY_AGAIN) return;
      if (code < 0) continue;
      if (frame.decodeErrorFlags !== 0 || frame.flags & FRAME_IS_CORRUPT) this.complain('a decoded frame is corrupt');
      yield frame;
    }
  }

  close(): void {
    this.frame.free();
    this.context.freeContext();
  }
}

/** Feeds one recording, from a decoder of its own. */
export class Recorder {
  private readonly decoder: SoundDecoder;
  private readonly converted: AvFrame;
  private readonly tickSeconds: number;
  private filters: { key: string; graph: AvFilterGraph; source: AvFilter; sink: AvFilter } | undefined;
  /** From the container's times to the pictures'. */
  private shift = 0;
  /** Where a frame that has no timestamp goes. */
  private due = 0;

  constructor(
    private readonly av: Libav,
    stream: AvStream,
    private readonly shape: PcmShape,
    private readonly recording: Recording,
  ) {
    this.decoder = new SoundDecoder(av, stream, (cause) => recording.complain(cause));
    this.converted = allocated(new av.Frame());
    this.tickSeconds = tickSecondsOf(stream);
  }

  /** Null is the end. */
  send(packet: AvPacket | null, shift = this.shift): void {
    this.shift = shift;
    for (const frame of this.decoder.decode(packet)) {
      const stated = ticksOf(frame.pts) * this.tickSeconds + shift;
      const seconds = Number.isNaN(stated) ? this.due : stated;
      const { sampleRate, format, channelLayout } = frame;
      this.due = seconds + frame.nbSamples / sampleRate;
      const key = `${sampleRate} ${format} ${channelLayout.nbChannels} ${channelLayout.mask}`;
      if (key !== this.filters?.key) this.startFilters(key, frame);
      frame.pts = BigInt(Math.round(seconds * sampleRate));
      this.convert(frame);
    }
    if (!packet && this.filters) this.convert(null);
  }

  close(): void {
    this.filters?.graph.free();
    this.converted.free();
    this.decoder.close();
  }

  private startFilters(key: string, { sampleRate, format, channelLayout }: AvFrame): void {
    if (this.filters) this.convert(null);
    this.filters?.graph.free();
    this.filters = undefined;
    const { order, nbChannels } = channelLayout;
    const layout = order === UNSPECIFIED_ORDER ? `${nbChannels}C` : layoutName(this.av, channelLayout);
    const source = `sample_rate=${sampleRate}:sample_fmt=${format}:channel_layout='${layout}':time_base=1/${sampleRate}`;
    const graph = allocated(new this.av.FilterGraph());
    graph.nbThreads = 1;
    const parsed = graph.parse2(`abuffer@in=${source},${filtersTo(this.shape)},abuffersink@out`);
    const code = parsed < 0 ? parsed : graph.configSync();
    if (code < 0) {
      graph.free();
      if (isShortage(code)) check(this.av, code, 'set up filters');
      throw badInput(`its ${nbChannels} channels cannot be mixed into ${this.shape.channels}`);
    }
    this.filters = { key, graph, source: graph.getFilter('abuffer@in')!, sink: graph.getFilter('abuffersink@out')! };
  }

  private convert(frame: AvFrame | null): void {
    const { av, converted, shape } = this;
    const { source, sink } = this.filters!;
    check(av, source.buffersrcAddFrameSync(frame, 0 as never), 'filter sound');
    for (; sink.buffersinkGetFrameSync(converted) >= 0; converted.unref()) {
      const pcm = converted.data![0].subarray(0, converted.nbSamples * shape.channels * 2);
      this.recording.take(Number(converted.pts) / shape.rate, pcm);
    }
  }
}
