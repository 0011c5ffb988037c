// Lays one video's images out as samples: one for each frame, or one for each clip.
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
    const digits = Math.max(3, String(count! - 1).length);
    for (const { range, window, start, end, frames } of clips) {
      const listed = video.clips?.[range];
      const key = listed?.key ?? escapeKey(video.id);
      const stem = asMemberName(`${window === undefined ? key : numberedKey(key, window)}.`);
      const images = frames.map((frame) => imageOf.get(frame)!);
      for (const [place, image] of images.entries())
        this.bytes += spool.copyTo(builder, `${stem}${String(place).padStart(digits, '0')}.${format}`, image);
      const timestamps = images.map((image) => floatJson(outcome.timestamps[image]));
      const facts = `"start":${floatJson(start)},"end":${floatJson(end)},"frames":[${frames.join()}],"timestamps":[${timestamps.join()}]`;
      this.endSample(stem, spooled, listed ?? spooled.annotation, facts);
      if (builder.isFull) yield builder.take();
    }
    if (!builder.isEmpty) yield builder.take();
  }

  /** `stem` is the key and its dot. */
  private endSample(stem: string, { video, outcome }: Spooled, annotation: Annotation, facts: string): void {
    const { caption, label, className, meta = 'null' } = annotation;
    const add = (field: string, text: string | undefined): void => {
      if (text !== undefined) this.builder.addAnyMember(stem + field, Buffer.from(text), spoolInto(this.temp));
    };
    const fields = [
      `"source":${JSON.stringify(video.source)},"video":${JSON.stringify(video.id)}`,
      facts,
      `"width":${outcome.width},"height":${outcome.height}`,
      ...(className === undefined ? [] : [`"class":${JSON.stringify(className)}`]),
      ...(this.hasMeta ? [`"meta":${meta}`] : []),
    ];
    add('txt', caption);
    add('cls', label);
    add('json', `{${fields.join()}}`);
    this.builder.endSample(0);
  }
}
