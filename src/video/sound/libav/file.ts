// A file that is open for one sound track.
import { badInput } from '../../../io/faults.js';
import { urlOf, type VideoBytes } from '../../decoder.js';
import {
  type AvFormatContext,
  type AvPacket,
  type AvStream,
  check,
  END_OF_FILE,
  isShortage,
  type Libav,
  TRY_AGAIN,
} from '../../libav/binding.js';
import { chooseTrack, LONG_PROBE, type SoundTrack } from '../track.js';

const Kind = { Video: 0, Sound: 1 };
const Discard = { Nothing: 0, All: 48 };
const IS_DEFAULT = 1;
const STILL_PICTURES = 0x400 | 0x800;
const SEEK_BACKWARD = 1;
/** Containers whose headers list every track. */
const HAS_HEADER = /^(mov|matroska),/;

type Layout = AvStream['codecpar']['channelLayout'];

export const layoutName = (av: Libav, layout: Layout): string =>
  (av as Libav & { avChannelLayoutDescribe(of: Layout): string | null }).avChannelLayoutDescribe(layout) ?? '';

export const tickSecondsOf = ({ timeBase }: AvStream): number => timeBase.num / timeBase.den;

export class SoundFile {
  readonly container: string;
  readonly video: AvStream | undefined;
  /** Undefined if there is none. */
  readonly track: SoundTrack | undefined;
  /** Why reading ended before the file did. */
  error: string | undefined;
  /** Whether nothing has been read. */
  isFresh = true;
  private readonly format: AvFormatContext;

  constructor(
    private readonly av: Libav,
    source: VideoBytes,
    readonly looksFar = false,
  ) {
    const format = (this.format = new av.FormatContext());
    const opened = format.openInputSync(urlOf(source), null, null);
    if (isShortage(opened)) check(av, opened, 'open a file');
    if (opened < 0) throw badInput(av.FFmpegError.strerror(opened));
    this.container = format.iformat!.name!;
    const ofKind = (kind: number): AvStream[] => format.streams?.filter((one) => one.codecpar.codecType === kind) ?? [];
    if (HAS_HEADER.test(this.container)) {
      if (ofKind(Kind.Sound).length === 0) return;
      this.keep(ofKind(Kind.Sound)); // or pictures would be decoded on trial
    }
    if (looksFar) format.probesize = BigInt(LONG_PROBE.probesize);
    if (looksFar) format.maxAnalyzeDuration = BigInt(LONG_PROBE.analyzeduration);
    format.findStreamInfoSync(null);
    this.video = ofKind(Kind.Video).find(({ disposition }) => !(disposition & STILL_PICTURES));
    this.track = chooseTrack(
      ofKind(Kind.Sound).map(({ index, codecpar, disposition }) => ({
        index,
        codec: av.avGetCodecName(codecpar.codecId) ?? 'unknown',
        rate: codecpar.channels > 0 ? codecpar.sampleRate : 0,
        channels: codecpar.channels,
        layout: layoutName(av, codecpar.channelLayout),
        isDefault: (disposition & IS_DEFAULT) !== 0,
      })),
    );
    if (this.track) this.keep([this.sound]);
  }

  get sound(): AvStream {
    return this.format.streams![this.track!.index];
  }

  /** Only these streams' packets are read from the file from now on. */
  keep(streams: readonly AvStream[]): void {
    for (const stream of this.format.streams!) {
      const isKept = streams.some(({ index }) => index === stream.index);
      stream.discard = (isKept ? Discard.Nothing : Discard.All) as AvStream['discard'];
    }
  }

  /** Replaces what `packet` holds with the next packet of any stream. Gives false at the end. */
  read(packet: AvPacket): boolean {
    this.isFresh = false;
    packet.unref();
    let code: number;
    do code = this.format.readFrameSync(packet);
    while (code === TRY_AGAIN);
    if (isShortage(code)) check(this.av, code, 'read a file');
    this.error = code < 0 && code !== END_OF_FILE ? this.av.FFmpegError.strerror(code) : undefined;
    return code >= 0;
  }

  /** Only MP4 has an index of the sound. The others go to a picture's keyframe. */
  seek(seconds: number): boolean {
    this.isFresh = false;
    const stream = this.container.startsWith('mov,') ? this.sound : (this.video ?? this.sound);
    const ticks = BigInt(Math.floor(seconds / tickSecondsOf(stream)));
    return this.format.seekFrameSync(stream.index, ticks, SEEK_BACKWARD as never) >= 0;
  }

  close(): void {
    this.format.closeInputSync();
  }
}
