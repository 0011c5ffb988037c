// Lays one video's images out as samples: one for each frame, or one for each clip.
import type { Size } from '../../image/geometry.js';
import { sumOf } from '../../io/lists.js';
import { floatJson } from '../../table/json-types.js';
import { type Batch, spoolInto } from '../../tar/batch/batch.js';
import { BatchBuilder } from '../../tar/batch/builder.js';
import { toBytesText } from '../../tar/format/header.js';
import { escapeKey, isMetadata } from '../../tar/format/names.js';
import type { PlannedClip } from '../../video/select/clips.js';
import { frameName } from './frame-folder.js';
import type { VideoOutcome } from '../workers/service.js';
import type { ExtractSettings } from '../settings.js';
import { Spool } from '../workers/spool.js';
import type { Annotation, Video } from '../sources/video.js';

/** All that a video's samples are made from. It is plain data. */
export interface Spooled {
  video: Pick<Video, 'id' | 'source' | 'clips'>;
  /** Its `clips` are only those that were made. */
  outcome: Pick<VideoOutcome, 'width' | 'height' | 'frames' | 'timestamps' | 'clips' | 'isSilent'>;
  annotation: Annotation;
  /** The files that hold its images, end to end, and the images' sizes. */
  spool: string[];
  sizes: number[];
}

export interface LayoutSettings {
  settings: ExtractSettings;
  hasMeta: boolean;
}

/** Readers pass over a top folder that is named like `__this__`. */
const asMemberName = (name: string): string => toBytesText(isMetadata(name) ? `./${name}` : name);

export const numberedKey = (key: string, number: number): string => `${key}_${String(number).padStart(4, '0')}`;

function keyOfClip(video: Spooled['video'], { range, window }: PlannedClip): string {
  const key = video.clips?.[range]?.key ?? escapeKey(video.id);
  return window === undefined ? key : numberedKey(key, window);
}

/** The members of an MP4 clip's JSON that describe its file and its range, less its size. */
export function clipFacts({ start, end, frames, file }: PlannedClip): string {
  const range = `"start":${floatJson(start)},"end":${floatJson(end)},"start_frame":${frames[0]},"end_frame":${frames.at(-1)! + 1}`;
  return `${range},"frames":${frames.length},"fps":${floatJson(Number(file!.fps.toPrecision(6)))},"has_sound":${file!.hasSound}`;
}

/** Gives the places in the spool of a clip's images, which a file has none of. */
function imagesIn({ frames: taken }: Spooled['outcome']): (clip: PlannedClip) => number[] {
  const places = new Map(taken.map((frame, image) => [frame, image]));
  return ({ file, frames }) => (file ? [] : frames.map((frame) => places.get(frame)!));
}

/** The size of the images, files and sounds in a video's clips. */
export function bytesOfClips({ outcome, sizes }: Spooled): number {
  const imagesOf = imagesIn(outcome);
  return sumOf(outcome.clips!, (clip) =>
    sumOf([...imagesOf(clip), clip.file?.entry, clip.soundEntry], (entry) => (entry === undefined ? 0 : sizes[entry])),
  );
}

/** A video's spool is needed until the next video is asked for. */
export async function* layOut(
  videos: AsyncIterable<Spooled> | Iterable<Spooled>,
  { settings, hasMeta }: LayoutSettings,
): AsyncGenerator<Batch> {
  const layout = new Layout(settings, hasMeta);
  for await (const spooled of videos) {
    const spool = new Spool(spooled.spool, spooled.sizes);
    try {
      yield* spooled.outcome.clips ? layout.clips(spooled, spool) : layout.frames(spooled, spool);
    } finally {
      spool.close();
    }
  }
}

class Layout {
  private readonly builder = new BatchBuilder();
  private largeTexts = 0;

  constructor(
    private readonly settings: ExtractSettings,
    private readonly hasMeta: boolean,
  ) {}

  /** The video's name is the key's folder, where readers do not mind dots. */
  *frames(spooled: Spooled, spool: Spool): Generator<Batch> {
    const { video, outcome, annotation } = spooled;
    const { builder } = this;
    const folder = asMemberName(`${video.id}/`);
    for (const [image, frame] of outcome.frames.entries()) {
      const stem = folder + frameName(frame, '');
      spool.copyTo(builder, stem + this.settings.format, image);
      this.endSample(stem, spooled, annotation, `"frame":${frame},"timestamp":${floatJson(outcome.timestamps[image])}`);
      if (builder.isFull) yield builder.take();
    }
    if (!builder.isEmpty) yield builder.take();
  }

  *clips(spooled: Spooled, spool: Spool): Generator<Batch> {
    const { video, outcome } = spooled;
    const { builder } = this;
    const imagesOf = imagesIn(outcome);
    const { count, format } = this.settings;
    const audio = 'audio' in this.settings ? this.settings.audio : undefined;
    const digits = Math.max(3, String(count! - 1).length);
    for (const clip of outcome.clips!) {
      const { start, end, frames, file, soundEntry } = clip;
      const stem = asMemberName(`${keyOfClip(video, clip)}.`);
      const images = imagesOf(clip);
      for (const [place, image] of images.entries())
        spool.copyTo(builder, `${stem}${String(place).padStart(digits, '0')}.${format}`, image);
      if (file) spool.copyTo(builder, stem + format, file.entry);
      if (soundEntry !== undefined) spool.copyTo(builder, stem + audio!, soundEntry);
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
    { video, outcome, spool }: Spooled,
    annotation: Annotation,
    facts: string,
    size: Size = outcome,
  ): void {
    const { caption, label, className, meta = 'null' } = annotation;
    const beside = spoolInto({ newFile: () => `${spool[0]}.text${this.largeTexts++}` });
    const add = (field: string, text: string | undefined): void => {
      if (text !== undefined) this.builder.addAnyMember(stem + field, Buffer.from(text), beside);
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
