// One video in, its clips out as MP4 files, end to end in a spool.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { withFile } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import { type Conversion, type ImageTarget } from '../convert/conversion.js';
import { type Picture, samePicture } from '../convert/picture.js';
import type { Decoder, Frame, OpenVideo, VideoBytes } from '../decoder.js';
import {
  beyondRepair,
  damaged,
  Extractor,
  type ExtractorSettings,
  type Opened,
  type TakenFrames,
  warningsAbout,
} from '../extractor.js';
import { decodeListed, SIZE_CHANGES, timeClips } from '../full-decode.js';
import type { Division } from '../prune/divide.js';
import { Flag, Unprunable } from '../prune/packet.js';
import { type PacketTable, planPackets, Use } from '../prune/plan.js';
import type { PlannedClip } from '../select/clips.js';
import { clipsIn } from '../select/selection.js';
import { cutSound, type SoundTools } from '../sound/index.js';
import { stretchOf } from '../sound/types.js';
import { type CopiedRun, copySourceOf } from './copying.js';
import { appendFile, type Copied, soundTrack, videoTrack } from './file.js';
import { PacketStore } from './packet-store.js';
import { coloursOf, Pass } from './pass.js';
import {
  divideClips,
  type FilePlan,
  type FileSettings,
  isSegment,
  planFiles,
  planPasses,
  planUses,
  type Segment,
} from './plan.js';

/** Some of a video's clips, with what the scan of its packets and one decoded picture showed. */
export interface ClipsPart {
  table: PacketTable;
  picture: Picture;
  clips: PlannedClip[];
  /** Each clip's place among all of the video's. */
  places: number[];
}

export type CutFiles = TakenFrames & { bytes: number; sizes: number[]; isSilent?: true };

/** Clips whose pictures lie in scratch files. */
interface Encoded extends Pick<TakenFrames, 'sourceFrames' | 'decodedFrames' | 'warnings' | 'damage'> {
  clips: PlannedClip[];
  files: FilePlan[];
  picture?: Picture;
  conversion?: Conversion;
  copied?: Copied;
}

/** The geometry of pictures whose pixels nobody looks at. */
const UNSEEN = { width: 64, height: 64, scaled: { width: 64, height: 64 } };

const segmentsOf = (files: readonly FilePlan[]): Segment[] => files.flatMap(({ pieces }) => pieces.filter(isSegment));

const framesOf = (segments: readonly Segment[]): number[] =>
  [...new Set(segments.flatMap(({ frames }) => frames))].sort((a, b) => a - b);

/** Cuts one video. */
export class Cutter {
  private readonly folder: string;
  private paths = 0;

  constructor(
    private readonly settings: ExtractorSettings & FileSettings & SoundTools,
    private readonly decoder: Decoder,
    private readonly source: VideoBytes,
    private readonly spool: string,
  ) {
    this.folder = `${spool}.pieces`;
  }

  /** If `division` finds the video worth sharing, this cuts nothing and gives the parts. */
  cut(division?: Division): Promise<CutFiles | ClipsPart[]> {
    return this.withFolder(() =>
      new Extractor(this.settings, this.decoder).withVideo(this.source, async (opened) => {
        let { unprunableBecause } = opened;
        const { video, table, wanted, selection } = opened;
        try {
          if (table && wanted) {
            const clips = clipsIn(selection, table)!;
            if (wanted.length === 0)
              return await this.write({
                clips,
                files: [],
                sourceFrames: table.ticks.length,
                decodedFrames: 0,
                warnings: [],
              });
            const picture = await this.look(video, table, wanted[0]);
            const parts = division ? divideClips(clips, picture, division) : [];
            if (parts.length > 1)
              return parts.map((places) => ({ table, picture, places, clips: places.map((place) => clips[place]) }));
            return await this.write(await this.encodePruned(video, { table, picture, clips }));
          }
        } catch (error) {
          if (!(error instanceof Unprunable)) throw error;
          unprunableBecause = error.message;
        }
        const files = await this.write(await this.encodeInFull(opened));
        return { ...files, unprunableBecause: this.settings.prune ? unprunableBecause : undefined };
      }),
    );
  }

  /** Null if the video turns out to need a full decode. */
  async cutPart(part: ClipsPart): Promise<CutFiles | null> {
    const video = await this.decoder.open(this.source);
    try {
      return await this.withFolder(async () => this.write(await this.encodePruned(video, part)));
    } catch (error) {
      if (error instanceof Unprunable) return null;
      throw error;
    } finally {
      video.close();
    }
  }

  private async withFolder<T>(action: () => Promise<T>): Promise<T> {
    mkdirSync(this.folder, { recursive: true });
    return action().finally(() => rmSync(this.folder, { recursive: true, force: true }));
  }

  private readonly newPath = (): string => join(this.folder, String(this.paths++));

  private targetFor([first]: readonly Segment[]): ImageTarget {
    return { image: this.settings.image, wantsRgb: false, video: first?.input ?? UNSEEN };
  }

  /** The picture of the keyframe that a frame depends on. Headers do not tell all that shapes a clip. */
  private async look(video: OpenVideo, table: PacketTable, frame: number): Promise<Picture> {
    let packet = table.packetOf[frame];
    while (!(table.flags[packet] & Flag.Restart)) packet--;
    const uses = planPackets(table, [table.frameOf[packet] < 0 ? frame : table.frameOf[packet]]);
    let picture: Picture | undefined;
    await video.decodePlanned(table, uses, this.targetFor([]), (decoded) => void (picture = decoded.picture));
    return picture!;
  }

  private async encodePruned(video: OpenVideo, { table, picture, clips }: Omit<ClipsPart, 'places'>): Promise<Encoded> {
    const { encoding } = this.settings;
    const source = encoding.mayCopy ? copySourceOf(table, picture) : undefined;
    const files = planFiles(clips, picture, table, this.settings, this.newPath, source && { table, source });
    const runs = files.flatMap(({ pieces }) => pieces.filter((piece): piece is CopiedRun => !isSegment(piece)));
    const passes = planPasses(segmentsOf(files));
    if (runs.length > 0) passes[0] ??= [];
    const copied = source && {
      table,
      source,
      store: new PacketStore(this.newPath(), table.flags.length, source.lengthBytes),
    };
    let conversion: Conversion | undefined;
    let decodedFrames = 0;
    try {
      for (const [index, segments] of passes.entries()) {
        const uses = planUses(table, framesOf(segments), index === 0 ? runs : []);
        const frames = table.packetOf.reduce<number[]>((all, packet, frame) => {
          if (uses[packet] & Use.Wanted) all.push(frame);
          decodedFrames += uses[packet] & Use.Decode;
          return all;
        }, []);
        const pass = new Pass(segments, picture, encoding, this.decoder);
        await pass.run(async () => {
          let count = 0;
          const keep = (packet: number, data: Uint8Array): void => copied!.store.add(packet, data);
          const take = (decoded: Frame): Promise<void> => {
            if (!samePicture(decoded.picture, picture)) throw new Unprunable('its size or its colours change');
            return pass.take(frames[count++], decoded);
          };
          await video.decodePlanned(table, uses, this.targetFor(segments), take, keep);
        });
        conversion ??= pass.conversion;
      }
    } finally {
      copied?.store.close();
    }
    return { clips, files, picture, conversion, copied, sourceFrames: table.ticks.length, decodedFrames, warnings: [] };
  }

  private async encodeInFull({ source, video, selection, table, seconds, truncation }: Opened): Promise<Encoded> {
    const { encoding, allowDamaged } = this.settings;
    const job = { source, video, selection, expected: table?.ticks.length, seconds };
    const timed = await timeClips(job).catch((error: unknown) => Promise.reject(beyondRepair(error, truncation)));
    const { first: picture, clips, sourceFrames, decodedFrames } = timed;
    let damage = truncation ?? timed.damage;
    let conversion: Conversion | undefined;
    const files = planFiles(clips, picture, timed, this.settings, this.newPath);
    // Each clip has the size of its own pictures.
    const warnings = timed.warnings.filter((words) => words !== SIZE_CHANGES);
    for (const segments of planPasses(segmentsOf(files))) {
      if (damage && !allowDamaged) break;
      const pass = new Pass(segments, picture, encoding, this.decoder);
      await pass.run(async () => {
        const taking = {
          target: this.targetFor(segments),
          emit: (frame: number, _: number, decoded: Frame) => pass.take(frame, decoded),
        };
        const taken = await decodeListed({ ...job, ...taking }, framesOf(segments));
        damage ??= taken.damage;
      });
      conversion ??= pass.conversion;
    }
    if (damage && !allowDamaged) throw damaged(damage);
    return { clips, files, picture, conversion, sourceFrames, decodedFrames, warnings, damage };
  }

  /** Adds the sound, and writes the spool. */
  private async write({ files, picture, conversion, copied, ...facts }: Encoded): Promise<CutFiles> {
    const { settings, spool: path } = this;
    const { encoding, onProgress } = settings;
    const stretches = files.map(({ clip, timing }) => stretchOf(clip, timing.ticks.at(-1)! / timing.ticksPerSecond));
    const shape = files.length > 0 ? encoding.sound : undefined;
    const format = { codec: 'aac', rate: shape?.sampleRate, channels: shape?.channels } as const;
    const sounds = shape && (await cutSound(settings, this.source, stretches, format, this.newPath()));
    const append = (fd: number): number[] =>
      files.map((file, entry) => {
        const { clip, size, timing, pieces } = file;
        const colours = coloursOf(picture!, conversion!);
        const sound = sounds ? [soundTrack(sounds[entry], stretches[entry].seconds)] : [];
        const copiedFrames = clip.frames.length - sumOf(pieces.filter(isSegment), ({ frames }) => frames.length);
        const fps = (clip.frames.length * timing.ticksPerSecond) / timing.ticks.at(-1)!;
        clip.file = { ...size, entry, fps, hasSound: sounds !== undefined, copiedFrames };
        return appendFile([videoTrack(file, encoding, colours, copied), ...sound], timing, { fd, path }, onProgress);
      });
    const sizes = withFile(path, append, 'w');
    return {
      ...facts,
      ...(files[0]?.size ?? { width: 0, height: 0 }),
      frames: [],
      timestamps: [],
      sizes,
      bytes: sumOf(sizes, (size) => size),
      warnings: [...facts.warnings, ...(conversion ? warningsAbout(picture!, conversion) : [])],
      damage: facts.damage ?? sounds?.find(({ damage }) => damage)?.damage,
      ...(shape && !sounds && { isSilent: true }),
    };
  }
}
