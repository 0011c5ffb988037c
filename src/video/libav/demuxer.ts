// Reads the packets of a file's first video track.
import { badInput } from '../../io/faults.js';
import type { LastPacket } from '../container/track.js';
import { containerNamed, type Streams, urlOf, type VideoBytes } from '../decoder.js';
import {
  allocated,
  type AvFormatContext,
  type AvPacket,
  type AvStream,
  END_OF_FILE,
  isShortage,
  type Libav,
  ticksOf,
  TRY_AGAIN,
} from './binding.js';

const VIDEO = 0;
export const AUDIO = 1;
export const DISCARD_ALL = 48;
/** The flags of tracks that hold cover art or thumbnails. */
const STILL_PICTURES = 0x400 | 0x800;
const FormatFlag = { NoTimestamps: 128, TimestampsJump: 512 };
export const SEEK_BACKWARD = 1;
/** Past any video's end, and small enough for libav to convert between time bases. */
const LATEST_TICKS = 2 ** 50;
export const DISPLAY_MATRIX = 5;
/** Containers whose headers say all that a decoder needs, so nothing is decoded on trial. */
const SELF_DESCRIBING = /^(mov|matroska),/;

export const PacketFlag = { Key: 1, Corrupt: 2, Hidden: 4 };

const isVideo = ({ codecpar, disposition }: AvStream): boolean =>
  codecpar.codecType === VIDEO && !(disposition & STILL_PICTURES);

/** A `Demuxer` passes over the sound, and so may never learn its rate. */
export function describeStreams(av: Libav, source: VideoBytes): Streams {
  const format = new av.FormatContext();
  const opened = format.openInputSync(urlOf(source), null, null);
  if (opened < 0) throw failure(av, opened);
  try {
    const name = format.iformat!.name!;
    const findSound = (): AvStream['codecpar'] | undefined =>
      format.streams?.find(({ codecpar }) => codecpar.codecType === AUDIO)?.codecpar;
    if (!SELF_DESCRIBING.test(name) || findSound()?.sampleRate === 0) format.findStreamInfoSync(null);
    const codecOf = ({ codecId }: AvStream['codecpar']): string => av.avGetCodecName(codecId) ?? 'unknown';
    const sound = findSound();
    return {
      container: containerNamed(name),
      codec: codecOf(format.streams!.find(isVideo)!.codecpar),
      audio: sound && {
        codec: codecOf(sound),
        rate: sound.sampleRate || undefined,
        channels: sound.channels || undefined,
      },
    };
  } finally {
    format.closeInputSync();
  }
}

export class Demuxer {
  readonly stream: AvStream;
  readonly codec: string;
  readonly isRaw: boolean;
  readonly mayJump: boolean;
  /** Why reading ended before the file did. */
  error: string | undefined;
  /** Whether no packet has been read. */
  isFresh = true;
  private readonly format: AvFormatContext;
  private readonly index: number;

  constructor(
    private readonly av: Libav,
    source: VideoBytes,
  ) {
    this.format = new av.FormatContext();
    const opened = this.format.openInputSync(urlOf(source), null, null);
    if (opened < 0) throw failure(av, opened);
    try {
      const { name, flags } = this.format.iformat!;
      const known = this.format.streams?.find(isVideo);
      for (const other of known ? this.format.streams! : [])
        if (other.index !== known!.index) other.discard = DISCARD_ALL as AvStream['discard'];
      if (!(SELF_DESCRIBING.test(name!) && (known?.codecpar.width ?? 1) > 0)) this.format.findStreamInfoSync(null);
      const stream = this.format.streams?.find(isVideo);
      if (!stream) throw badInput('it has no video stream');
      this.stream = stream;
      this.index = stream.index;
      this.codec = av.avGetCodecName(stream.codecpar.codecId) ?? 'unknown';
      this.isRaw = (flags & FormatFlag.NoTimestamps) !== 0;
      this.mayJump = (flags & FormatFlag.TimestampsJump) !== 0;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  get tickSeconds(): number {
    const { num, den } = this.stream.timeBase;
    return num / den;
  }

  /** How to turn the picture, as the container states it. */
  get displayMatrix(): Buffer | null {
    return this.stream.codecpar.getCodedSideData(DISPLAY_MATRIX as never);
  }

  /** Replaces what `packet` holds. Gives false at the end. */
  read(packet: AvPacket, fields: Pick<AvPacket, 'streamIndex'> = packet): boolean {
    packet.unref();
    return this.fill(packet, fields);
  }

  /** The same for a packet that is empty. */
  fill(packet: AvPacket, fields: Pick<AvPacket, 'streamIndex'>): boolean {
    this.isFresh = false;
    for (; ; packet.unref()) {
      const code = this.format.readFrameSync(packet);
      if (code >= 0 && fields.streamIndex === this.index) return true;
      if (code >= 0 || code === TRY_AGAIN) continue;
      if (isShortage(code)) throw failure(this.av, code);
      if (code !== END_OF_FILE) this.error = `error during demuxing: ${this.av.FFmpegError.strerror(code)}`;
      return false;
    }
  }

  /** Goes to a keyframe at or before that time, as far as the container can tell. */
  seek(ticks: number): boolean {
    this.isFresh = false;
    return this.format.seekFrameSync(this.index, BigInt(Math.floor(ticks)), SEEK_BACKWARD as never) >= 0;
  }

  /** Reads from the last keyframe to the end. */
  readLast(): LastPacket | undefined {
    const { format, tickSeconds } = this;
    const packet = allocated(new this.av.Packet());
    const statedEnd = format.streams!.length === 1 ? ticksOf(format.duration) / 1e6 || undefined : undefined;
    let last: LastPacket | undefined;
    try {
      this.seek(LATEST_TICKS);
      while (this.read(packet)) {
        const start = ticksOf(packet.pts) * tickSeconds;
        if (start >= (last?.start ?? -Infinity))
          last = { start, seconds: Number(packet.duration) * tickSeconds, statedEnd };
      }
      return last;
    } finally {
      packet.free();
    }
  }

  close(): void {
    this.format.closeInputSync();
  }
}

function failure(av: Libav, code: number): Error {
  const message = av.FFmpegError.strerror(code);
  return isShortage(code) ? new Error(`libav: ${message}`) : badInput(message, 'UNREADABLE');
}
