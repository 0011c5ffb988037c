// One video's decoder. Each video gets a new one, so nothing carries over from the video before.
import { badInput } from '../../io/faults.js';
import {
  describePicture,
  type Orientation,
  orientationOf,
  type Picture,
  pictureTagged,
  samePicture,
} from '../convert/picture.js';
import {
  type AvCodecContext,
  type AvPacket,
  check,
  END_OF_FILE,
  isShortage,
  type Libav,
  TRY_AGAIN,
} from './binding.js';
import type { Demuxer } from './demuxer.js';
import { type FrameHandle, takeFrame } from './handles.js';

const FrameFlag = { Corrupt: 1, Key: 2, Interlaced: 8 };
const FULL_RANGE = 2;
const DISPLAY_MATRIX = 6;
const INTRA_PICTURE = 1;

export function orientationIn(matrix: Buffer | null): Orientation | undefined {
  return matrix ? orientationOf([0, 4, 12, 16].map((at) => matrix.readInt32LE(at))) : undefined;
}

export class Codec {
  /** The frame that `receive` gave. */
  readonly received: FrameHandle;
  /** The first sign that a frame is wrong or lost. */
  damage: string | undefined;
  private readonly context: AvCodecContext;
  private readonly statedAspect: number;
  private readonly statedMatrix: Buffer | null;
  /** The fields from which a picture was last described. */
  private seen: { picture: Picture; width: number; height: number; format: number; tags: number } | undefined;

  constructor(
    private readonly av: Libav,
    { stream, codec: name, displayMatrix }: Demuxer,
    isRough = false,
  ) {
    const codec = av.Codec.findDecoder(stream.codecpar.codecId);
    if (!codec) throw badInput(`libav has no decoder for ${name}`);
    const context = (this.context = new av.CodecContext());
    context.allocContext3(codec);
    context.parametersToContext(stream.codecpar);
    context.threadCount = 1;
    context.pktTimebase = stream.timeBase;
    // Strict compliance makes the decoder hold back as many frames as the level allows, where the stream does not say.
    if (name === 'h264') av.Option.set(context, 'strict', '1');
    if (isRough) this.setRough(true);
    const code = context.open2Sync(codec, null);
    if (code < 0) {
      context.freeContext();
      if (isShortage(code)) check(av, code, 'start a decoder');
      throw badInput(`its ${name} header cannot be used: ${av.FFmpegError.strerror(code)}`);
    }
    this.received = takeFrame(av);
    this.statedAspect = stream.sampleAspectRatio.num / stream.sampleAspectRatio.den;
    this.statedMatrix = displayMatrix;
  }

  /** The rate that the bitstream states, or 0. */
  get frameRate(): number {
    const { num, den } = this.context.framerate;
    return num / den || 0;
  }

  get isKey(): boolean {
    return (this.received.flags & FrameFlag.Key) !== 0;
  }

  /** Also true of the grey picture that some decoders make up in place of a missing one. */
  get isPredicted(): boolean {
    return !this.isKey && Number(this.received.frame.pictType) !== INTRA_PICTURE;
  }

  /** From the next packet on, leaves out the deblocking filter, or runs it again. */
  setRough(isRough: boolean): void {
    this.av.Option.set(this.context, 'skip_loop_filter', isRough ? 'all' : 'default');
  }

  /** Makes damage of what the decoder would fill in without a word. */
  setStrict(): void {
    this.av.Option.set(this.context, 'err_detect', 'explode');
  }

  /** Null flushes the frames that the decoder holds back. */
  send(packet: AvPacket | null): void {
    this.note(this.context.sendPacketSync(packet));
  }

  /** Gives false if it needs more packets, or has no more frames. */
  receive(): boolean {
    const { received } = this;
    for (let failures = 0; failures < 100; failures++) {
      const code = this.context.receiveFrameSync(received.frame);
      if (code === TRY_AGAIN || code === END_OF_FILE) break;
      this.note(code);
      if (code < 0) continue;
      if (received.errorFlags !== 0 || received.flags & FrameFlag.Corrupt) this.damage ??= 'a decoded frame is corrupt';
      return true;
    }
    return false;
  }

  /** Forgets all frames, so that decoding can go on from another keyframe. */
  reset(): void {
    this.context.flushBuffers();
  }

  /** Describes the frame, and gives `last` itself if nothing has changed. The first frame's orientation holds for all. */
  picture(last: Picture | undefined, deinterlaces = false): Picture {
    const { seen } = this;
    const { width, height, format, flags, matrix, transfer, range } = this.received;
    const tags = (matrix << 20) | (transfer << 10) | (range << 4) | (flags & FrameFlag.Interlaced);
    const isAsSeen = seen?.width === width && seen.height === height && seen.format === format && seen.tags === tags;
    if (isAsSeen && seen.picture === last && (!(flags & FrameFlag.Key) || last.pixelAspect === this.pixelAspect))
      return last;
    this.seen = { picture: this.describe(last, deinterlaces), width, height, format, tags };
    return this.seen.picture;
  }

  close(): void {
    this.received.release();
    this.context.freeContext();
  }

  private get pixelAspect(): number {
    return [this.statedAspect, this.received.pixelAspect].find((ratio) => ratio > 0 && ratio < Infinity) ?? 1;
  }

  private describe(last: Picture | undefined, deinterlaces: boolean): Picture {
    const { frame, width, height, flags, matrix, transfer, range } = this.received;
    const format = this.av.avGetPixFmtName(this.received.format) ?? 'unknown';
    const tags = pictureTagged({ matrix, transfer, fullRange: range === FULL_RANGE });
    const isInterlaced = deinterlaces && (flags & FrameFlag.Interlaced) !== 0;
    const now = describePicture({ width, height, format, isInterlaced, ...tags });
    if (last && samePicture(last, now) && !(flags & FrameFlag.Key)) return last;
    const { pixelAspect } = this;
    if (last)
      return samePicture(last, now) && last.pixelAspect === pixelAspect ? last : { ...last, ...now, pixelAspect };
    const orientation = orientationIn(frame.getSideData(DISPLAY_MATRIX as never) ?? this.statedMatrix);
    return { ...now, orientation, pixelAspect };
  }

  private note(code: number): void {
    if (code >= 0) return;
    if (isShortage(code)) check(this.av, code, 'decode');
    if (code !== END_OF_FILE) this.damage ??= `error while decoding: ${this.av.FFmpegError.strerror(code)}`;
  }
}
