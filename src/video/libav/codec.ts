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
  allocated,
  type AvCodecContext,
  type AvFrame,
  type AvPacket,
  check,
  END_OF_FILE,
  isShortage,
  type Libav,
  TRY_AGAIN,
} from './binding.js';
import { Demuxer } from './demuxer.js';

const FrameFlag = { Corrupt: 1, Key: 2, Interlaced: 8 };
const FULL_RANGE = 2;
const DISPLAY_MATRIX = 6;
const INTRA_PICTURE = 1;

export function orientationIn(matrix: Buffer | null): Orientation | undefined {
  return matrix ? orientationOf([0, 4, 12, 16].map((at) => matrix.readInt32LE(at))) : undefined;
}

export class Codec {
  /** The frame that `receive` gave. */
  readonly frame: AvFrame;
  /** The first sign that a frame is wrong or lost. */
  damage: string | undefined;
  private readonly context: AvCodecContext;
  private readonly statedAspect: number;
  private readonly statedMatrix: Buffer | null;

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
    this.frame = allocated(new av.Frame());
    this.statedAspect = stream.sampleAspectRatio.num / stream.sampleAspectRatio.den;
    this.statedMatrix = displayMatrix;
  }

  /** The rate that the bitstream states, or 0. */
  get frameRate(): number {
    const { num, den } = this.context.framerate;
    return num / den || 0;
  }

  get isKey(): boolean {
    return (this.frame.flags & FrameFlag.Key) !== 0;
  }

  /** Also true of the grey picture that some decoders make up in place of a missing one. */
  get isPredicted(): boolean {
    return !this.isKey && Number(this.frame.pictType) !== INTRA_PICTURE;
  }

  /** From the next packet on, leaves out the deblocking filter, or runs it again. */
  setRough(isRough: boolean): void {
    this.av.Option.set(this.context, 'skip_loop_filter', isRough ? 'all' : 'default');
  }

  /** Null flushes the frames that the decoder holds back. */
  send(packet: AvPacket | null): void {
    this.note(this.context.sendPacketSync(packet));
  }

  /** Gives false if it needs more packets, or has no more frames. */
  receive(): boolean {
    for (let failures = 0; failures < 100; failures++) {
      const code = this.context.receiveFrameSync(this.frame);
      if (code === TRY_AGAIN || code === END_OF_FILE) break;
      this.note(code);
      if (code < 0) continue;
      if (this.frame.decodeErrorFlags !== 0 || this.frame.flags & FrameFlag.Corrupt)
        this.damage ??= 'a decoded frame is corrupt';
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
    const { frame } = this;
    const format = this.av.avGetPixFmtName(frame.format) ?? 'unknown';
    const tags = pictureTagged({
      matrix: frame.colorSpace,
      transfer: frame.colorTrc,
      fullRange: frame.colorRange === FULL_RANGE,
    });
    const isInterlaced = deinterlaces && (frame.flags & FrameFlag.Interlaced) !== 0;
    const now = describePicture({ width: frame.width, height: frame.height, format, isInterlaced, ...tags });
    if (last && samePicture(last, now) && !(frame.flags & FrameFlag.Key)) return last;
    const { num, den } = frame.sampleAspectRatio;
    const pixelAspect = [this.statedAspect, num / den].find((ratio) => ratio > 0 && ratio < Infinity) ?? 1;
    if (last)
      return samePicture(last, now) && last.pixelAspect === pixelAspect ? last : { ...last, ...now, pixelAspect };
    const orientation = orientationIn(frame.getSideData(DISPLAY_MATRIX as never) ?? this.statedMatrix);
    return { ...now, orientation, pixelAspect };
  }

  close(): void {
    this.frame.free();
    this.context.freeContext();
  }

  private note(code: number): void {
    if (isShortage(code)) check(this.av, code, 'decode');
    if (code < 0 && code !== END_OF_FILE) this.damage ??= `error while decoding: ${this.av.FFmpegError.strerror(code)}`;
  }
}
