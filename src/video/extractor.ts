// One video in, its wanted frames out as encoded images.
import { badInput, faultOf } from '../io/faults.js';
import { loadAddon } from '../image/addon.js';
import { type PlannedClip, toMicrosecond } from './select/clips.js';
import { findTruncation } from './container/truncation.js';
import { type Conversion, imageSize } from './convert/conversion.js';
import { type Decoder, type OpenVideo, type VideoSource, withBytes } from './decoder.js';
import { ImageEncoder } from './consume/encoder.js';
import { type Decoded, decodeInFull, type Emit } from './full-decode.js';
import type { ImageSettings, Picture } from './convert/picture.js';
import { divideFrames, type Division } from './prune/divide.js';
import { Unprunable } from './prune/packet.js';
import { MisorderedTimes, type PacketTable, planPackets, Use, wantedFrames } from './prune/plan.js';
import { clipsIn, type Selection } from './select/selection.js';

export interface ExtractorSettings {
  selection: Selection;
  image: ImageSettings;
  prune: boolean;
  allowDamaged: boolean;
}

/** What is known of a frame besides its picture. */
export interface FrameFacts {
  frame: number;
  /** From the video's first frame, to the microsecond. */
  seconds: number;
  width: number;
  height: number;
}

/** Where one video's images go. */
export interface FrameSink {
  /** `image` is valid only until the call is over. It is absent if the sink does not want images. */
  write(facts: FrameFacts, image: Buffer | undefined): void | Promise<void>;
  /** Discards all that was written. */
  reset(): void | Promise<void>;
  readonly wantsImages: boolean;
}

/** What was extracted from one video. The journal stores it. */
export interface VideoResult {
  /** Of the images. */
  width: number;
  height: number;
  /** The source frame number of each image, and its time from the first frame in seconds. */
  frames: number[];
  timestamps: number[];
  sourceFrames: number;
  decodedFrames: number;
  bytes: number;
  /** Why every frame was decoded, if pruning was allowed but not possible. */
  unprunableBecause?: string;
  /** What `--allow-damaged` let pass. */
  damage?: string;
  warnings: string[];
  /** If the selection is of clips. Each of their frames is among the images, once. */
  clips?: PlannedClip[];
}

/** Some of a video's wanted frames, with what the scan of its packets found. */
export interface VideoPart {
  table: PacketTable;
  frames: number[];
}

const FIRST_SIX_DIGIT_FRAME = 100_000;
export const NO_IMAGES: FrameSink = { wantsImages: false, write: () => undefined, reset: () => undefined };

/** A video that is open, and what a look at it found. */
interface Opened {
  source: VideoSource;
  video: OpenVideo;
  /** Says in words that the file is cut short. */
  truncation?: string;
  table?: PacketTable;
  /** The selected frames, if the table proves which they are and pruning is allowed. */
  wanted?: number[];
  unprunableBecause?: string;
  /** Each frame's time, if the decoder would get them wrong. */
  seconds?: number[];
}

/** Extracts one video at a time. */
export class Extractor {
  constructor(
    private readonly settings: ExtractorSettings,
    private readonly decoder: Decoder,
    private readonly encoder = new ImageEncoder(settings.image, loadAddon().addon),
  ) {}

  /** The same extractor, for other frames. */
  selecting(selection: Selection): Extractor {
    return new Extractor({ ...this.settings, selection }, this.decoder, this.encoder);
  }

  /** If `division` finds the video worth sharing, this extracts nothing and gives the parts. */
  extract(source: VideoSource, sink: FrameSink, division?: Division): Promise<VideoResult | VideoPart[]> {
    return this.withVideo(source, async (opened) => {
      const { table, wanted, video } = opened;
      const parts =
        table &&
        wanted &&
        video.shape &&
        division &&
        divideFrames(table, wanted, video.shape.width * video.shape.height, division);
      return parts && parts.length > 1 ? parts.map((frames) => ({ table, frames })) : this.extractOpened(opened, sink);
    });
  }

  /** All the wanted frames, if the packets prove which they are. */
  asOnePart(source: VideoSource): Promise<VideoPart | undefined> {
    return this.withVideo(source, ({ table, wanted }) => Promise.resolve(table && wanted && { table, frames: wanted }));
  }

  /** Null if the video turns out to need a full decode. */
  async extractPart(source: VideoSource, sink: FrameSink, { table, frames }: VideoPart): Promise<VideoResult | null> {
    const video = await this.decoder.open(source);
    try {
      return await this.write(sink, (emit) => this.decodePruned(video, table, frames, emit));
    } catch (error) {
      if (error instanceof Unprunable) return null;
      throw error;
    } finally {
      video.close();
    }
  }

  /** What `extract` would write. Where the packets prove it, nothing is decoded. */
  predict(source: VideoSource): Promise<VideoResult> {
    return this.withVideo(source, async (opened) => {
      const { table, wanted: frames, video } = opened;
      if (!table || !frames || !video.shape) return this.extractOpened(opened, NO_IMAGES);
      const timestamps = frames.map((frame) => toMicrosecond(table.ticks[frame] * table.tickSeconds));
      const counts = { sourceFrames: table.ticks.length, decodedFrames: 0, bytes: 0 };
      return { ...imageSize(video.shape, this.settings.image), frames, timestamps, ...counts, warnings: [] };
    });
  }

  private async withVideo<T>(source: VideoSource, action: (opened: Opened) => Promise<T>): Promise<T> {
    const truncation = withBytes(source, findTruncation);
    const video = await this.decoder
      .open(source)
      .catch((error: unknown) => Promise.reject(beyondRepair(error, truncation)));
    try {
      return await action({
        source,
        video,
        truncation,
        ...(truncation ? { unprunableBecause: truncation } : await this.scan(video)),
      });
    } finally {
      video.close();
    }
  }

  private async scan(video: OpenVideo): Promise<Pick<Opened, 'table' | 'wanted' | 'unprunableBecause' | 'seconds'>> {
    try {
      const table = await video.scan();
      const wanted = this.settings.prune ? wantedFrames(this.settings.selection, table) : undefined;
      if (wanted?.length === 0 && this.settings.selection.sampling.by !== 'clips') throw noneSelected();
      return { table, wanted, unprunableBecause: wanted ? undefined : 'it has keyframes that are no restart points' };
    } catch (error) {
      if (error instanceof MisorderedTimes) return { unprunableBecause: error.message, seconds: error.seconds };
      if (error instanceof Unprunable) return { unprunableBecause: error.message };
      throw error;
    }
  }

  private async extractOpened(opened: Opened, sink: FrameSink): Promise<VideoResult> {
    const { source, video, truncation, table, wanted } = opened;
    const { selection, prune, allowDamaged } = this.settings;
    let { unprunableBecause } = opened;
    if (table && wanted) {
      try {
        return await this.write(sink, (emit) => this.decodePruned(video, table, wanted, emit));
      } catch (error) {
        if (!(error instanceof Unprunable)) throw error;
        unprunableBecause = error.message;
        await sink.reset();
      }
    }
    const decode = (emit: Emit): Promise<Decoded> =>
      decodeInFull({
        source,
        video,
        selection,
        expected: table?.ticks.length,
        seconds: opened.seconds,
        target: this.encoder.target,
        // The first frame shows that there is something for --allow-damaged to keep.
        emit: truncation && !allowDamaged ? () => Promise.reject(damaged(truncation)) : emit,
      });
    const result = await this.write(sink, decode).catch((error: unknown) =>
      Promise.reject(beyondRepair(error, truncation)),
    );
    const damage = truncation ?? result.damage;
    if (damage && !allowDamaged) throw damaged(damage);
    return { ...result, damage, unprunableBecause: prune ? unprunableBecause : undefined };
  }

  private async decodePruned(
    video: OpenVideo,
    table: PacketTable,
    wanted: readonly number[],
    emit: Emit,
  ): Promise<Decoded> {
    const uses = planPackets(table, wanted);
    let first: Picture | undefined;
    let count = 0;
    for await (const decoded of wanted.length > 0 ? video.decodePlanned(table, uses, this.encoder.target) : []) {
      const frame = wanted[count++];
      first ??= decoded.picture;
      await emit(frame, table.ticks[frame] * table.tickSeconds, decoded);
    }
    const decodedFrames = table.packetOf.reduce((sum, packet) => sum + (uses[packet] & Use.Decode), 0);
    const clips = clipsIn(this.settings.selection, table);
    return { first: first!, sourceFrames: table.ticks.length, decodedFrames, warnings: [], clips };
  }

  /** Encodes and writes what `decode` emits. */
  private async write(sink: FrameSink, decode: (emit: Emit) => Promise<Decoded>): Promise<VideoResult> {
    const frames: number[] = [];
    const timestamps: number[] = [];
    let bytes = 0;
    let conversion: Conversion | undefined;
    const decoded = await decode(async (frame, exactSeconds, decodedFrame) => {
      const pixels = await decodedFrame.pixels();
      const { width, height } = (conversion = pixels.conversion);
      const seconds = toMicrosecond(exactSeconds);
      const image = sink.wantsImages ? await this.encoder.encode(pixels, decodedFrame.picture) : undefined;
      await sink.write({ frame, seconds, width, height }, image);
      bytes += image?.length ?? 0;
      frames.push(frame);
      timestamps.push(seconds);
    });
    const { first, sourceFrames, decodedFrames, damage, clips } = decoded;
    if (!conversion && !clips)
      throw damage ? badInput(`damaged: ${damage}; none of the selected frames can be decoded`) : noneSelected();
    const lastNamed = clips ? 0 : frames.at(-1)!;
    const warnings = [...decoded.warnings, ...(conversion ? warningsAbout(first, conversion, lastNamed) : [])];
    return {
      width: conversion?.width ?? 0,
      height: conversion?.height ?? 0,
      frames,
      timestamps,
      bytes,
      sourceFrames,
      decodedFrames,
      damage,
      warnings,
      clips,
    };
  }
}

function warningsAbout(first: Picture, { image, toneMaps }: Conversion, lastFrame: number): string[] {
  const { pixelAspect = 1, orientation } = first;
  const sides = [Math.round(first.width * pixelAspect), first.height];
  const shown = (orientation?.transposes ? sides.reverse() : sides).join('x');
  return [
    first.hdr &&
      image.toneMap &&
      !toneMaps &&
      'it is HDR and this ffmpeg has no zscale filter to tone-map it, so its frames will look flat',
    Math.abs(pixelAspect - 1) > 0.005 &&
      !image.size &&
      `its pixels are not square, and are kept as stored; --size ${shown} stretches them as a player does`,
    lastFrame >= FIRST_SIX_DIGIT_FRAME &&
      'its frame numbers reach six digits, so loaders that sort names as text will misorder them',
  ].filter((words) => typeof words === 'string');
}

const noneSelected = (): Error => badInput('none of its frames is selected; check --start and --end');
const damaged = (cause: string): Error =>
  badInput(`damaged: ${cause} (--allow-damaged keeps what can be decoded)`, 'DAMAGED');

/** Names the cut as the cause, if a cut file gives no frame at all. */
function beyondRepair(error: unknown, truncation: string | undefined): unknown {
  const { blame, code, message } = faultOf(error);
  return truncation && blame === 'input' && code !== 'DAMAGED' ? badInput(`${truncation}; ${message}`) : error;
}
