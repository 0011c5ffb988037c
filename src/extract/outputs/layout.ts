// Lays one video's images out as samples: one for each frame, or one for each clip.
import type { Size } from '../../image/geometry.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { floatJson } from '../../table/json-types.js';
import { type Batch, spoolInto } from '../../tar/batch/batch.js';
import { BatchBuilder } from '../../tar/batch/builder.js';
import { toBytesText } from '../../tar/format/header.js';
import { escapeKey, isMetadata } from '../../tar/format/names.js';
import type { PlannedClip } from '../../video/select/clips.js';
import { frameName } from './frame-folder.js';
import type { VideoOutcome } from '../workers/service.js';
import type { ExtractSettings } from '../settings.js';
import type { Spool } from '../workers/spool.js';
import type { Annotation, Video } from '../sources/video.js';

/** A video whose images are in a spool. */
export interface Spooled {
  video: Video;
  outcome: VideoOutcome;
  annotation: Annotation;
  spool: Spool;
}

/** Readers pass over a top folder that is named like `__this__`. */
const asMemberName = (name: string): string => toBytesText(isMetadata(name) ? `./${name}` : name);

export const numberedKey = (key: string, number: number): string => `${key}_${String(number).padStart(4, '0')}`;

export function keyOfClip(video: Video, { range, window }: PlannedClip): string {
  const key = video.clips?.[range]?.key ?? escapeKey(video.id);
  return window === undefined ? key : numberedKey(key, window);
}

/** The members of an MP4 clip's JSON that describe its file and its range, less its size. */
export function clipFacts({ start, end, frames, file }: PlannedClip): string {
  const range = `"start":${floatJson(start)},"end":${floatJson(end)},"start_frame":${frames[0]},"end_frame":${frames.at(-1)! + 1}`;
  return `${range},"frames":${frames.length},"fps":${floatJson(Number(file!.fps.toPrecision(6)))},"has_sound":${file!.hasSound}`;
}

export class Layout {
  /** The size of the images laid out so far. */
  bytes = 0;
  private readonly builder = new BatchBuilder();

  constructor(
    private readonly settings: ExtractSettings,
    private readonly hasMeta: boolean,
    private readonly temp: TempFolder,
  ) {}

  /** The video's name is the key's folder, where readers do not mind dots. */
  *frames(spooled: Spooled): Generator<Batch> {
    const { video, outcome, annotation, spool } = spooled;
    const { builder } = this;
    const folder = asMemberName(`${video.id}/`);
    for (const [image, frame] of outcome.frames.entries()) {
      const stem = folder + frameName(frame, '');
      this.bytes += spool.copyTo(builder, stem + this.settings.format, image);
      this.endSample(stem, spooled, annotation, `"frame":${frame},"timestamp":${floatJson(outcome.timestamps[image])}`);
      if (builder.isFull) yield builder.take();
    }
    if (!builder.isEmpty) yield builder.take();
  }

  *clips(spooled: Spooled, clips: readonly PlannedClip[]): Generator<Batch> {
    const { video, outcome, spool } = spooled;
    const { builder } = this;
    const imageOf = new Map(outcome.frames.map((frame, image) => [frame, image]));
    const { count, format } = this.settings;
    const audio = 'audio' in this.settings ? this.settings.audio : undefined;
    const digits = Math.max(3, String(count! - 1).length);
    for (const clip of clips) {
      const { start, end, frames, file, soundEntry } = clip;
      const stem = asMemberName(`${keyOfClip(video, clip)}.`);
      const images = file ? [] : frames.map((frame) => imageOf.get(frame)!);
      for (const [place, image] of images.entries())
        this.bytes += spool.copyTo(builder, `${stem}${String(place).padStart(digits, '0')}.${format}`, image);
      if (file) this.bytes += spool.copyTo(builder, stem + format, file.entry);
      if (soundEntry !== undefined) this.bytes += spool.copyTo(builder, stem + audio!, soundEntry);
      const timestamps = images.map((image) => floatJson(outcome.timestamps[image]));
      const facts = file
        ? clipFacts(clip)
        : `"start":${floatJson(start)},"end":${floatJson(end)},"frames":[${frames.join()}],"timestamps":[${timestamps.join()}]${audio ? `,"has_sound":${!outcome.isSilent}` : ''}`;
      this.endSample(stem, spooled, video.clips?.[clip.range] ?? spooled.annotation, facts, file);
      if (builder.isFull) yield builder.take();
    }
    if (!builder.isEmpty) yield builder.take();
  }

  /** `stem` is the key and its dot. */
  private endSample(
    stem: string,
    { video, outcome }: Spooled,
    annotation: Annotation,
    facts: string,
    size: Size = outcome,
  ): void {
    const { caption, label, className, meta = 'null' } = annotation;
    const add = (field: string, text: string | undefined): void => {
      if (text !== undefined) this.builder.addAnyMember(stem + field, Buffer.from(text), spoolInto(this.temp));
    };
    const fields = [
      `"source":${JSON.stringify(video.source)},"video":${JSON.stringify(video.id)}`,
      facts,
      `"width":${size.width},"height":${size.height}`,
      ...(className === undefined ? [] : [`"class":${JSON.stringify(className)}`]),
      ...(this.hasMeta ? [`"meta":${meta}`] : []),
    ];
    add('txt', caption);
    add('cls', label);
    add('json', `{${fields.join()}}`);
    this.builder.endSample(0);
  }
}
