// Encodes a run of an MP4's frames again in the process, in their own pixel format and colours. Sound is copied.
import { badInput } from '../../io/faults.js';
import { urlOf } from '../decoder.js';
import type { EncoderTask } from '../encode/encoder.js';
import { allocated, type AvStream, check, END_OF_FILE, type Libav, ticksOf } from './binding.js';
import { Codec } from './codec.js';
import { AUDIO, Demuxer, DISCARD_ALL, SEEK_BACKWARD } from './demuxer.js';
import { LibavEncoder } from './encoder.js';

export interface FramesTask extends Pick<EncoderTask, 'path' | 'encoding' | 'rate' | 'joining'> {
  /** Its frame n is shown at n / rate. */
  source: string;
  span: [from: number, to: number];
}

/** Gives the sound tracks, and a function that copies their packets up to a time. */
function openSound(
  av: Libav,
  source: string,
  start: number,
  seconds: number,
): { tracks: AvStream[]; copyUntil: (time: number, encoder: LibavEncoder) => void } {
  const file = new av.FormatContext();
  const packet = allocated(new av.Packet());
  check(av, file.openInputSync(urlOf(source), null, null), `read ${source}`);
  const all = file.streams!;
  const tracks = all.filter(({ codecpar }) => codecpar.codecType === AUDIO);
  const open = new Set(tracks);
  if (open.size > 0) file.findStreamInfoSync(null);
  for (const other of all) if (!open.has(other)) other.discard = DISCARD_ALL as AvStream['discard'];
  const tickAt = (time: number, { timeBase }: AvStream): bigint =>
    BigInt(Math.round((time * timeBase.den) / timeBase.num));
  if (open.size > 0) file.seekFrameSync(tracks[0].index, tickAt(start, tracks[0]), SEEK_BACKWARD as never);
  const copyUntil = (time: number, encoder: LibavEncoder): void => {
    for (let isDue = true, code; isDue && open.size > 0; packet.unref()) {
      if ((code = file.readFrameSync(packet)) === END_OF_FILE) return;
      check(av, code, `read ${source}`);
      const track = all[packet.streamIndex];
      packet.pts = packet.dts = packet.pts - tickAt(start, track);
      if (packet.pts >= tickAt(seconds, track)) open.delete(track);
      isDue = packet.pts < tickAt(time, track);
      if (open.has(track) && packet.pts + packet.duration > 0n) encoder.copy(packet, track);
    }
  };
  return { tracks, copyUntil };
}

/** It frees nothing, so the process must end after it. */
export function encodeFrames(av: Libav, { source, span: [from, to], ...task }: FramesTask): void {
  const fps = task.rate.num / task.rate.den;
  const demuxer = new Demuxer(av, source);
  const codec = new Codec(av, demuxer);
  codec.setStrict();
  const sound = openSound(av, source, from / fps, (to - from) / fps);
  const packet = allocated(new av.Packet());
  const frameAt = (ticks: number): number => Math.round(ticks * demuxer.tickSeconds * fps);
  const isWanted = (frame: number): boolean => frame >= from && frame < to;
  let encoder: LibavEncoder | undefined;
  let next = from;
  const decode = (sent: typeof packet | null): void => {
    codec.send(sent);
    while (codec.receive()) {
      const { frame, width, height, ticks } = codec.received;
      if (!isWanted(frameAt(ticks))) continue;
      if (frameAt(ticks) !== next++) throw badInput(`frame ${next - 1} does not decode`);
      const colours = { primaries: frame.colorPrimaries, transfer: frame.colorTrc, matrix: frame.colorSpace };
      const size = { width, height };
      encoder ??= new LibavEncoder(av, { ...task, input: size, output: size, filters: [], colours }, () => undefined, {
        frame,
        displayMatrix: demuxer.displayMatrix,
        sound: sound.tracks,
      });
      encoder.write({ handle: frame });
      sound.copyUntil((next - from) / fps, encoder);
    }
    if (codec.damage) throw badInput(codec.damage);
  };
  // In open GOPs, a seek may find a keyframe that is shown after the wanted frame.
  let first = Infinity;
  for (let frame = from; first > from; frame--) {
    if (frame < 0 || !demuxer.seek((frame + 0.25) / fps / demuxer.tickSeconds) || !demuxer.read(packet))
      throw badInput(`no keyframe leads to frame ${from}`);
    first = frameAt(ticksOf(packet.pts));
  }
  // Nothing is decoded after the last wanted packet, since what follows may be damaged.
  let left = to - from;
  do {
    const frame = frameAt(ticksOf(packet.pts));
    if (isWanted(frame)) left--;
    if (frame >= first) decode(packet);
  } while (left > 0 && demuxer.read(packet));
  decode(null);
  if (!encoder || next !== to) throw badInput(demuxer.error ?? `frame ${next} does not decode`);
  sound.copyUntil(Infinity, encoder);
  encoder.finish();
  encoder.close();
}
