// One video in, its wanted frames out as encoded images.
import { badInput } from '../io/faults.js';
import { loadAddon } from './addon.js';
import { type Container, openContainer, type VideoSource } from './container/open.js';
import type { DecoderTools } from './decoder.js';
import { ImageEncoder } from './encoder.js';
import type { Decoded, Extraction } from './extraction.js';
import { canToneMap, type Ffmpeg } from './ffmpeg.js';
import { decodeInFull } from './full-decode.js';
import { type Conversion, type ImageSettings, MAX_SIDE, type Picture, planConversion } from './picture.js';
import { divideFrames, type Division } from './prune/divide.js';
import { Unprunable } from './prune/nal.js';
import type { PacketTable } from './prune/plan.js';
import { PrunedDecoder, wantedFrames } from './pruned-decode.js';
import type { Selection } from './selection.js';

export interface ExtractorSettings {
  selection: Selection;
  image: ImageSettings;
  prune: boolean;
  allowDamaged: boolean;
  stallSeconds: number;
  ffmpeg: Ffmpeg;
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
}

/** Some of a video's wanted frames, with what the scan of its packets found. */
export interface VideoPart {
  table: PacketTable;
  frames: number[];
}

const FIRST_SIX_DIGIT_FRAME = 100_000;
export const NO_IMAGES: FrameSink = { wantsImages: false, write: () => undefined, reset: () => undefined };

/** Extracts one video at a time. */
export class Extractor {
  private readonly tools: DecoderTools;
  private readonly encoder: ImageEncoder;
  private readonly pruned = new PrunedDecoder();
  private hasToneMapper: Promise<boolean> | undefined;

  constructor(
    private readonly settings: ExtractorSettings,
    signal: AbortSignal,
  ) {
    const { addon } = loadAddon();
    this.tools = { ffmpeg: settings.ffmpeg, addon, stallSeconds: settings.stallSeconds, signal };
    this.encoder = new ImageEncoder(settings.image, addon);
  }

  /** If `division` finds the video worth sharing, this extracts nothing and gives the parts. */
  async extract(source: VideoSource, sink: FrameSink, division?: Division): Promise<VideoResult | VideoPart[]> {
    const container = await openContainer(source);
    try {
      if (container.truncation && !this.settings.allowDamaged) throw damaged(container.truncation);
      const { packets, picture } = container;
      const wanted = division && packets && this.settings.prune && wantedFrames(this.settings.selection, packets);
      const parts = wanted ? divideFrames(packets.table, wanted, picture!.width * picture!.height, division) : [];
      if (parts.length > 1) return parts.map((frames) => ({ table: packets!.table, frames }));
      return await this.extractOpened(source, container, sink);
    } finally {
      container.close();
    }
  }

  /** All the wanted frames, if the packets prove which they are. */
  async asOnePart(source: VideoSource): Promise<VideoPart | undefined> {
    const container = await openContainer(source);
    container.close();
    const frames = container.packets && wantedFrames(this.settings.selection, container.packets);
    return frames && { table: container.packets!.table, frames };
  }

  /** Null if the video turns out to need a full decode. */
  async extractPart(source: VideoSource, sink: FrameSink, { table, frames }: VideoPart): Promise<VideoResult | null> {
    const container = await openContainer(source, table);
    try {
      return container.packets ? await this.extractOpened(source, container, sink, frames) : null;
    } catch (error) {
      if (error instanceof Unprunable) return null;
      throw error;
    } finally {
      container.close();
    }
  }

  /** What `extract` would write. Where the packets prove it, nothing is decoded. */
  async predict(source: VideoSource): Promise<VideoResult> {
    const container = await openContainer(source);
    try {
      const { packets, picture } = container;
      const frames = packets && this.settings.prune ? wantedFrames(this.settings.selection, packets) : undefined;
      if (packets && frames?.length) {
        const { width, height } = await this.conversionFor(picture!, container, false);
        const { ticks } = packets.table;
        const timestamps = frames.map((frame) => toMicrosecond(ticks[frame] * packets.tickSeconds));
        return {
          width,
          height,
          frames,
          timestamps,
          sourceFrames: ticks.length,
          decodedFrames: 0,
          bytes: 0,
          warnings: [],
        };
      }
      return await this.extractOpened(source, container, NO_IMAGES);
    } finally {
      container.close();
    }
  }

  close(): Promise<void> {
    return this.pruned.close();
  }

  private async extractOpened(
    source: VideoSource,
    container: Container,
    sink: FrameSink,
    part?: number[],
  ): Promise<VideoResult> {
    const written = { width: 0, height: 0, frames: [] as number[], timestamps: [] as number[], bytes: 0 };
    const video: Extraction = {
      source,
      container,
      selection: this.settings.selection,
      tools: this.tools,
      conversionFor: (picture, varies) => this.conversionFor(picture, container, varies),
      emit: async (frame, exactSeconds, pixels, conversion, picture) => {
        const { width, height } = conversion;
        const seconds = toMicrosecond(exactSeconds);
        const image = sink.wantsImages ? await this.encoder.encode(pixels, conversion, picture) : undefined;
        await sink.write({ frame, seconds, width, height }, image);
        Object.assign(written, { width, height, bytes: written.bytes + (image?.length ?? 0) });
        written.frames.push(frame);
        written.timestamps.push(seconds);
      },
      restart: async () => {
        if (written.frames.length > 0) await sink.reset();
        Object.assign(written, { frames: [], timestamps: [], bytes: 0 });
      },
    };
    const decoded = await (part ? this.pruned.decode(video, container.packets!, part) : this.decode(video));
    const damage = container.truncation ?? decoded.damage;
    if (damage && !this.settings.allowDamaged) throw damaged(damage);
    if (written.frames.length === 0) throw badInput('none of its frames is selected; check --start and --end');
    return {
      ...written,
      sourceFrames: decoded.sourceFrames,
      decodedFrames: decoded.decodedFrames,
      unprunableBecause: this.settings.prune ? container.unprunableBecause : undefined,
      damage,
      warnings: await this.warningsAbout(decoded, container, written.frames.at(-1)!),
    };
  }

  private async decode(video: Extraction): Promise<Decoded> {
    const { container } = video;
    if (this.settings.prune && container.packets) {
      try {
        return await this.pruned.decode(video, container.packets);
      } catch (error) {
        if (!(error instanceof Unprunable)) throw error;
        container.unprunableBecause = error.message;
      }
    }
    await this.pruned.close(); // two decoders at once would double the memory
    return decodeInFull(video);
  }

  private async toneMaps(picture: Picture): Promise<boolean> {
    if (!picture.hdr || !this.settings.image.toneMap) return false;
    return (this.hasToneMapper ??= canToneMap(this.settings.ffmpeg));
  }

  private async conversionFor(picture: Picture, { orientation }: Container, varies: boolean): Promise<Conversion> {
    const context = { orientation, varies, wantsRgb: this.encoder.wantsRgb, toneMaps: await this.toneMaps(picture) };
    const conversion = planConversion(picture, this.settings.image, context);
    if (Math.max(conversion.width, conversion.height) > MAX_SIDE) {
      throw badInput(`its frames would be ${conversion.width}x${conversion.height}; the limit is ${MAX_SIDE} a side`);
    }
    return conversion;
  }

  private async warningsAbout(decoded: Decoded, container: Container, lastFrame: number): Promise<string[]> {
    const { first, varies, harmlessError, damage } = decoded;
    const { image } = this.settings;
    const warnings: string[] = [];
    if (varies) warnings.push('its picture size or format changes; all frames are written at the first size');
    if (first.hdr && image.toneMap && !(await this.toneMaps(first))) {
      warnings.push('it is HDR and this ffmpeg has no zscale filter to tone-map it, so its frames will look flat');
    }
    const aspect = first.pixelAspect === 1 ? (container.pixelAspect ?? 1) : first.pixelAspect;
    if (Math.abs(aspect - 1) > 0.005 && !image.size) {
      const sides = [Math.round(first.width * aspect), first.height];
      const shown = (container.orientation?.swapsSides ? sides.reverse() : sides).join('x');
      warnings.push(
        `its pixels are not square, and are kept as stored; --size ${shown} stretches them as a player does`,
      );
    }
    if (lastFrame >= FIRST_SIX_DIGIT_FRAME) {
      warnings.push('its frame numbers reach six digits, so loaders that sort names as text will misorder them');
    }
    if (harmlessError && !damage) warnings.push(`ffmpeg said "${harmlessError}", but no frame is known to be lost`);
    return warnings;
  }
}

function damaged(cause: string): Error {
  return badInput(`damaged: ${cause} (--allow-damaged keeps what can be decoded)`);
}

function toMicrosecond(seconds: number): number {
  return Math.round(seconds * 1e6) / 1e6;
}
