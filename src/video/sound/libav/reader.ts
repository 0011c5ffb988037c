// A video's sound, through libav in the process.
import type { VideoBytes } from '../../decoder.js';
import { allocated, type AvPacket, type Libav, loadLibav, ticksOf } from '../../libav/binding.js';
import { PacketFlag } from '../../libav/demuxer.js';
import { NEW_EXTRADATA } from '../../libav/handles.js';
import { configFor, PACKET_SAMPLES, packetsFor, writeAac } from '../aac.js';
import { CAN_SEEK, LEAD_SECONDS, MIN_SEEK_SECONDS, type SoundReader } from '../reader.js';
import { type Recording, samplesIn } from '../recording.js';
import { MAY_JUMP, Timeline } from '../timeline.js';
import type { PcmShape, SoundTrack } from '../track.js';
import type { Sound, SoundTools, Stretch } from '../types.js';
import { Recorder, SoundDecoder } from './decoder.js';
import { SoundFile, tickSecondsOf } from './file.js';
import { findOrigin } from './origin.js';

/** How far a copied packet may play from its own time: half a packet at 44.1 kHz, and Matroska's rounding. */
const MAX_COPY_ERROR_SECONDS = 0.0135;
/** A stream need stamp its sound only every 0.7 s, and a decoder must start at a stamp. */
const STREAM_LEAD_SECONDS = 1.5;
const NO_TIME = -(2n ** 63n);

export async function openSound({ onProgress }: SoundTools, source: VideoBytes): Promise<SoundReader | undefined> {
  const { av, problem } = loadLibav();
  if (!av) throw new Error(problem);
  let file = new SoundFile(av, source);
  if (file.track?.rate === 0) {
    file.close();
    file = new SoundFile(av, source, true);
  }
  if (!file.track) {
    file.close();
    return undefined;
  }
  const reader = new LibavSound(av, source, file, onProgress);
  try {
    if (reader.survey()) return reader;
  } catch (error) {
    reader.close();
    throw error;
  }
  reader.close();
  return undefined;
}

class LibavSound implements SoundReader {
  readonly track: SoundTrack;
  readonly container: string;
  timeline = new Timeline(0);
  private readonly packet: AvPacket;

  constructor(
    private readonly av: Libav,
    private readonly source: VideoBytes,
    private file: SoundFile,
    private readonly onProgress: () => void,
  ) {
    this.track = file.track!;
    this.container = file.container;
    this.packet = allocated(new av.Packet());
  }

  /** Sets the timeline. Gives false if the track has no packets. */
  survey(): boolean {
    const { file, packet } = this;
    const timeline = (this.timeline = new Timeline(findOrigin(this.av, this.source, this.container, this.onProgress)));
    const { video, sound } = file;
    if (!video || !MAY_JUMP.test(file.container)) return true;
    file.keep([video, sound]);
    const tick = tickSecondsOf(video);
    for (; file.read(packet); this.onProgress()) {
      const { streamIndex } = packet;
      if (streamIndex === video.index) timeline.addPicture(ticksOf(packet.pts) * tick, ticksOf(packet.dts) * tick);
      if (streamIndex === this.track.index) timeline.addSound(ticksOf(packet.pts) * tick);
    }
    return timeline.hasSound;
  }

  async recordEach(recordings: readonly Recording[], shape: PcmShape): Promise<void> {
    for (const recording of recordings) if (this.goTo(recording.start)) this.feed([recording], shape);
  }

  async recordAll(recordings: readonly Recording[], shape: PcmShape): Promise<void> {
    this.goTo(0);
    this.feed(recordings, shape);
  }

  copy(stretch: Stretch, shape: PcmShape, path: string): Sound | undefined {
    const { track } = this;
    // The first two bytes have the kind of AAC, its rate and channels, and the length of a packet.
    const config = this.file.sound.codecpar.extradata;
    const isSame = config?.subarray(0, 2).equals(configFor(shape).subarray(0, 2));
    if (!isSame || track.codec !== 'aac' || track.rate !== shape.rate || track.channels !== shape.channels) return;
    if (!CAN_SEEK.test(this.container) || !this.goTo(stretch.start)) return;
    const samples = samplesIn(stretch, shape.rate);
    const verdict = { isSound: true };
    const packets = this.packetsToCopy(stretch.start, packetsFor(samples), shape, verdict);
    const sound = writeAac(path, shape, packets, config!);
    const isWhole = sound.aac.sizes.length * PACKET_SAMPLES > Math.max(0, samples - PACKET_SAMPLES);
    return verdict.isSound && isWhole ? sound : undefined;
  }

  close(): void {
    this.packet.free();
    this.file.close();
  }

  /** Gives false if the seek failed. */
  private goTo(start: number): boolean {
    const older = this.file;
    // Other demuxers than MP4's seek by what they have read before.
    if (!older.isFresh && (start <= MIN_SEEK_SECONDS || !older.container.startsWith('mov,'))) {
      this.file = new SoundFile(this.av, this.source, older.looksFar);
      older.close();
    }
    return start <= MIN_SEEK_SECONDS || this.file.seek(this.timeline.origin + start - LEAD_SECONDS);
  }

  /** For each packet from here on: its time, and how far that is from the container's. */
  private *packets(): Generator<{ seconds: number; shift: number }> {
    const { file, packet, track } = this;
    const tick = tickSecondsOf(file.sound);
    const timeOf = this.timeline.follow();
    const mayJump = MAY_JUMP.test(this.container);
    let place = { seconds: 0, shift: -this.timeline.origin };
    for (; file.read(packet); this.onProgress()) {
      if (packet.streamIndex !== track.index || packet.size === 0) continue;
      // The demuxer stamps the packets that have no time by the first rate, also after it has changed.
      if (mayJump && packet.pos < 0) packet.pts = packet.dts = NO_TIME;
      const stated = ticksOf(packet.pts) * tick;
      if (!Number.isNaN(stated)) {
        const seconds = timeOf(stated);
        place = { seconds, shift: seconds - stated };
      }
      if (!Number.isNaN(place.seconds)) yield place;
    }
  }

  /** Each recording's decoder starts at the first packet of its lead. */
  private feed(recordings: readonly Recording[], shape: PcmShape): void {
    const waiting = recordings.toSorted((a, b) => b.start - a.start);
    const active = new Map<Recording, Recorder>();
    const lead = MAY_JUMP.test(this.container) ? STREAM_LEAD_SECONDS : LEAD_SECONDS;
    let first: number | undefined;
    try {
      for (const { seconds, shift } of this.packets()) {
        first ??= seconds;
        const reach = seconds + Number(this.packet.duration) * tickSecondsOf(this.file.sound);
        while (waiting.length > 0 && reach >= waiting.at(-1)!.start - lead) {
          const recording = waiting.pop()!;
          active.set(recording, new Recorder(this.av, this.file.sound, shape, recording));
        }
        for (const [recording, recorder] of active) {
          if (seconds < recording.end + LEAD_SECONDS) recorder.send(this.packet, shift);
          else recorder.send(null);
          if (!recording.isFull && seconds < recording.end + LEAD_SECONDS) continue;
          recorder.close();
          recording.close();
          active.delete(recording);
        }
        if (active.size === 0 && waiting.length === 0) break;
      }
      for (const recorder of active.values()) recorder.send(null);
      for (const recording of [...active.keys(), ...waiting]) recording.damage ??= this.file.error;
      for (const recording of recordings) recording.readFrom = first ?? Infinity;
    } finally {
      for (const recorder of active.values()) recorder.close();
    }
  }

  /** Each packet is decoded, to find damage. */
  private *packetsToCopy(
    start: number,
    count: number,
    shape: PcmShape,
    verdict: { isSound: boolean },
  ): Generator<Buffer> {
    const { packet } = this;
    const step = PACKET_SAMPLES / shape.rate;
    const decoder = new SoundDecoder(this.av, this.file.sound, () => (verdict.isSound = false));
    try {
      let index = 0;
      for (const { seconds } of this.packets()) {
        if (index === 0 && seconds < start - step / 2) continue;
        const { data, flags } = packet;
        const isInStep = Math.abs(seconds - start - index * step) <= MAX_COPY_ERROR_SECONDS;
        const hasHeader = data![0] === 0xff; // ADTS, which MP4 does not allow
        if (!isInStep || hasHeader || flags & PacketFlag.Corrupt || packet.getSideData(NEW_EXTRADATA as never))
          verdict.isSound = false;
        if (flags & PacketFlag.Hidden) break;
        for (const { sampleRate, channels } of decoder.decode(packet))
          if (sampleRate !== shape.rate || channels !== shape.channels) verdict.isSound = false;
        if (!verdict.isSound) return;
        yield data!;
        if (++index === count) return;
      }
    } finally {
      decoder.close();
    }
  }
}
