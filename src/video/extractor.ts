// One video in, its selected frames out to a consumer.
import { badInput, faultOf } from '../io/faults.js';
import { andThen } from './at-once.js';
import { toMicrosecond } from './select/clips.js';
import { findTruncation } from './container/truncation.js';
import { type Conversion, geometryOf, type ImageTarget } from './convert/conversion.js';
import { type Decoder, type OpenVideo, spanOf, type VideoBytes } from './decoder.js';
import { discardFrames, type FrameConsumer, type StartConsumer } from './consume/consumer.js';
import { type Decoded, decodeInFull, type Emit } from './full-decode.js';
import { type Picture, shownWidth } from './convert/picture.js';
import { divideFrames, type Division } from './prune/divide.js';
import { Unprunable } from './prune/packet.js';
import { MisorderedTimes, type PacketTable, planPackets, Use, wantedFrames } from './prune/plan.js';
import { withLastFrame } from './select/last-frame.js';
import { clipsIn, type Selection } from './select/selection.js';
import { withRanges } from '../io/bytes/ranges.js';
import type { Size } from '../image/geometry.js';

export interface ExtractorSettings {
  selection: Selection;
  prune: boolean;
  allowDamaged: boolean;
}

/** The frames that a consumer was given, and their size after conversion. The journal stores it. */
export interface TakenFrames extends Size, Omit<Decoded, 'first'> {
  /** The source frame number of each, and its time from the first frame in seconds. */
  frames: number[];
  timestamps: number[];
  /** Why every frame was decoded, if pruning was allowed but not possible. */
  unprunableBecause?: string;
}

/** Some of a video's wanted frames, with what the scan of its packets found. */
export interface VideoPart {
  table: PacketTable;
  frames: number[];
}

/** A video that is open, and what a look at it found. */
export interface Opened {
  source: VideoBytes;
  video: OpenVideo;
  /** The selection, with what it needs to know of this video. */
  selection: Selection;
  /** Says in words that the file is cut short. */
  truncation?: string;
  table?: PacketTable;
  /** The selected frames, if the table proves which they are and pruning is allowed. */
  wanted?: number[];
  unprunableBecause?: string;
  /** Each frame's time, if the decoder would give wrong ones. */
  seconds?: number[];
}

/** Extracts one video at a time. */
export class Extractor {
  constructor(
    private readonly settings: ExtractorSettings,
    private readonly decoder: Decoder,
  ) {}

  /** If `division` finds the video worth sharing, this extracts nothing and gives the parts. */
  extract<Made>(
    source: VideoBytes,
    start: StartConsumer<Made>,
    division?: Division,
  ): Promise<(TakenFrames & Made) | VideoPart[]> {
    return this.withVideo(source, async (opened) => {
      const { table, wanted, video } = opened;
      const pixels = video.shape && video.shape.width * video.shape.height;
      const parts =
        table && wanted && pixels !== undefined && division && divideFrames(table, wanted, pixels, division);
      return parts && parts.length > 1 ? parts.map((frames) => ({ table, frames })) : this.extractOpened(opened, start);
    });
  }

  /** All the wanted frames, if the packets prove which they are. */
  asOnePart(source: VideoBytes): Promise<VideoPart | undefined> {
    return this.withVideo(source, ({ table, wanted }) => Promise.resolve(table && wanted && { table, frames: wanted }));
  }

  /** Null if the video turns out to need a full decode. */
  async extractPart<Made>(
    source: VideoBytes,
    start: StartConsumer<Made>,
    part: VideoPart,
  ): Promise<(TakenFrames & Made) | null> {
    const video = await this.decoder.open(source);
    try {
      const selection = await withLastFrame(this.settings.selection, source, video);
      return await this.takePruned({ video, selection }, part, start());
    } catch (error) {
      if (error instanceof Unprunable) return null;
      throw error;
    } finally {
      video.close();
    }
  }

  /** What `extract` would take. Where the packets prove it, nothing is decoded. */
  predict(source: VideoBytes, target: ImageTarget): Promise<TakenFrames> {
    return this.withVideo(source, async (opened) => {
      const { table, wanted: frames, video } = opened;
      if (!table || !frames || !video.shape) return this.extractOpened(opened, () => discardFrames(target));
      const timestamps = frames.map((frame) => toMicrosecond(table.ticks[frame] * table.tickSeconds));
      const counts = { sourceFrames: table.ticks.length, decodedFrames: 0 };
      // The pixels' shape may be stated only in the bitstream, so that takes one frame.
      const { width, height } = target.image.squarePixels
        ? await this.extractOpened({ ...opened, wanted: frames.slice(0, 1) }, () => discardFrames(target))
        : geometryOf(video.shape, target.image);
      return { width, height, frames, timestamps, ...counts, warnings: [] };
    });
  }

  /** Opens and scans a video for the length of `action`. */
  async withVideo<T>(source: VideoBytes, action: (opened: Opened) => Promise<T>): Promise<T> {
    const truncation = withRanges(spanOf(source), findTruncation);
    const video = await this.decoder
      .open(source)
      .catch((error: unknown) => Promise.reject(beyondRepair(error, truncation)));
    try {
      // A cut file's header states the end of frames that are not there.
      const selection = truncation
        ? this.settings.selection
        : await withLastFrame(this.settings.selection, source, video);
      const found = truncation ? { unprunableBecause: truncation } : await this.scan(video, selection);
      return await action({ source, video, selection, truncation, ...found });
    } finally {
      video.close();
    }
  }

  private async scan(
    video: OpenVideo,
    selection: Selection,
  ): Promise<Pick<Opened, 'table' | 'wanted' | 'unprunableBecause' | 'seconds'>> {
    try {
      const table = await video.scan();
      const wanted = this.settings.prune ? wantedFrames(selection, table) : undefined;
      if (wanted?.length === 0 && selection.sampling.by !== 'clips') throw noneSelected();
      return { table, wanted, unprunableBecause: wanted ? undefined : 'it has keyframes that are no restart points' };
    } catch (error) {
      if (error instanceof MisorderedTimes) return { unprunableBecause: error.message, seconds: error.seconds };
      if (error instanceof Unprunable) return { unprunableBecause: error.message };
      throw error;
    }
  }

  private async extractOpened<Made>(opened: Opened, start: StartConsumer<Made>): Promise<TakenFrames & Made> {
    const { source, video, selection, truncation, table, wanted } = opened;
    const { prune, allowDamaged } = this.settings;
    let { unprunableBecause } = opened;
    if (table && wanted) {
      try {
        return await this.takePruned(opened, { table, frames: wanted }, start());
      } catch (error) {
        if (!(error instanceof Unprunable)) throw error;
        unprunableBecause = error.message;
      }
    }
    const consumer = start();
    const decode = (emit: Emit): Promise<Decoded> =>
      decodeInFull({
        source,
        video,
        selection,
        expected: table?.ticks.length,
        seconds: opened.seconds,
        target: consumer.target,
        // A cut video fails only at its first frame, so that --allow-damaged is advised only if it would keep something.
        emit: truncation && !allowDamaged ? () => Promise.reject(damaged(truncation)) : emit,
      });
    const result = await feed(consumer, decode).catch((error: unknown) =>
      Promise.reject(beyondRepair(error, truncation)),
    );
    const damage = truncation ?? result.damage;
    if (damage && !allowDamaged) throw damaged(damage);
    return { ...result, damage, unprunableBecause: prune ? unprunableBecause : undefined };
  }

  private takePruned<Made>(
    { video, selection }: Pick<Opened, 'video' | 'selection'>,
    { table, frames }: VideoPart,
    consumer: FrameConsumer<Made>,
  ): Promise<TakenFrames & Made> {
    return feed(consumer, async (emit) => {
      const uses = planPackets(table, frames);
      let first: Picture | undefined;
      let count = 0;
      if (frames.length > 0)
        await video.decodePlanned(table, uses, consumer.target, (decoded) => {
          const frame = frames[count++];
          first ??= decoded.picture;
          return emit(frame, table.ticks[frame] * table.tickSeconds, decoded);
        });
      const decodedFrames = table.packetOf.reduce((sum, packet) => sum + (uses[packet] & Use.Decode), 0);
      const clips = clipsIn(selection, table);
      return { first: first!, sourceFrames: table.ticks.length, decodedFrames, warnings: [], clips };
    });
  }
}

/** Gives the consumer each frame that `decode` emits. */
async function feed<Made>(
  consumer: FrameConsumer<Made>,
  decode: (emit: Emit) => Promise<Decoded>,
): Promise<TakenFrames & Made> {
  const frames: number[] = [];
  const timestamps: number[] = [];
  let conversion: Conversion | undefined;
  let decoded: Decoded;
  try {
    decoded = await decode((frame, exactSeconds, decodedFrame) =>
      andThen(decodedFrame.pixels(), (pixels) => {
        const { width, height } = (conversion = pixels.conversion);
        const seconds = toMicrosecond(exactSeconds);
        const { picture, isKey } = decodedFrame;
        frames.push(frame);
        timestamps.push(seconds);
        return consumer.take({ frame, seconds, width, height, picture, isKey, pixels });
      }),
    );
    if (!conversion && !decoded.clips)
      throw decoded.damage
        ? badInput(`damaged: ${decoded.damage}; none of the selected frames can be decoded`)
        : noneSelected();
  } catch (error) {
    consumer.abort?.();
    throw error;
  }
  const { first, sourceFrames, decodedFrames, damage, clips } = decoded;
  const { width = 0, height = 0 } = conversion ?? {};
  const warnings = [...decoded.warnings, ...(conversion ? warningsAbout(first, conversion) : [])];
  const made = await consumer.finish();
  return { width, height, frames, timestamps, ...made, sourceFrames, decodedFrames, damage, warnings, clips };
}

export function warningsAbout(first: Picture, { image, toneMaps }: Conversion): string[] {
  const sides = [Math.round(shownWidth(first)), first.height];
  const shown = (first.orientation?.transposes ? sides.reverse() : sides).join('x');
  return [
    first.hdr &&
      image.toneMap &&
      !toneMaps &&
      'it is HDR and this ffmpeg has no zscale filter to tone-map it, so its frames will look flat',
    shownWidth(first) !== first.width &&
      !image.squarePixels &&
      !image.size &&
      `its pixels are not square, and are kept as stored; --square-pixels or --size ${shown} stretches them as a player does`,
  ].filter((words) => typeof words === 'string');
}

const noneSelected = (): Error => badInput('none of its frames is selected; check --start and --end');
export const damaged = (cause: string): Error =>
  badInput(`damaged: ${cause} (--allow-damaged keeps what can be decoded)`, 'DAMAGED');

/** Names the cut as the cause, if a cut file gives no frame at all. */
export function beyondRepair(error: unknown, truncation: string | undefined): unknown {
  const { blame, code, message } = faultOf(error);
  return truncation && blame === 'input' && code !== 'DAMAGED' ? badInput(`${truncation}; ${message}`) : error;
}
