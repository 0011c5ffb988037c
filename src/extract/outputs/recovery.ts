// Takes videos' images back out of an old shard, as if they had just been extracted. They are laid out anew from there,
// so captions, labels and keys are always those of this run.
import { appendFileSync } from 'node:fs';
import type { Size } from '../../image/geometry.js';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { faultOf } from '../../io/faults.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { groupBy } from '../../io/lists.js';
import { spoolInto } from '../../tar/batch/batch.js';
import { ShardReader } from '../../tar/batch/reader.js';
import type { Sample } from '../../tar/batch/sample.js';
import { sampleAt } from '../../tar/batch/samples.js';
import type { PlannedClip } from '../../video/select/clips.js';
import { type ExtractSettings, productOf } from '../settings.js';
import { type Annotation, rangeOf, type Video } from '../sources/video.js';
import type { Held } from './contents.js';
import type { Extracted } from './samples.js';

/** A sample's JSON. */
interface Facts {
  video: string;
  width: number;
  height: number;
  frame?: number;
  timestamp?: number;
  /** An MP4 has only their number, and the fields below. */
  frames?: number[] | number;
  timestamps?: number[];
  start: number;
  end: number;
  start_frame: number;
  end_frame: number;
  fps: number;
  has_sound: boolean;
}

const META = ',"meta":';

/** What an old shard has of one video, as plain data. */
export interface Taken {
  /** Its spool. */
  scratch: string;
  /** By frame, in the order of the spool. A sound among the images holds its place with a negative number. */
  timestamps: Map<number, number>;
  sizes: number[];
  clips: PlannedClip[];
  size: Size;
  annotation: Annotation;
  isSilent?: true;
}

/** The videos to take out of a shard. Their spools go into `folder`, which the caller removes. */
export interface RecoveryOrder {
  name: string;
  label: string;
  wanted: readonly Held[];
  folder: string;
}

export class Recovered {
  constructor(
    private readonly held: Held,
    readonly taken: Taken,
    private readonly settings: ExtractSettings,
  ) {}

  /** `range` is the sample's place among the held clips. */
  add({ fields }: Sample, facts: Facts, range: number, window: number | undefined): void {
    const { start, end, width, height } = facts;
    const files: Buffer[] = [];
    const spool = (bytes: Buffer): number => {
      files.push(bytes);
      return this.taken.sizes.push(bytes.length) - 1;
    };
    const made =
      typeof facts.frames === 'number'
        ? this.takeFile(facts, spool(fields.mp4))
        : this.takeImages(facts, fields, spool);
    const product = productOf(this.settings);
    if (product.kind === 'clips') {
      const sound = product.soundField && fields[product.soundField.format];
      if ((product.soundField ?? product.encoding?.sound) && !facts.has_sound) this.taken.isSilent = true;
      const soundEntry = sound && spool(sound);
      if (soundEntry !== undefined) this.taken.timestamps.set(-1 - soundEntry, 0);
      this.taken.clips.push({ range, window, start, end, ...made, soundEntry });
    }
    for (const bytes of files) appendFileSync(this.taken.scratch, bytes);
    if (this.taken.size.width > 0) return;
    this.taken.size = { width, height };
    // The text is taken as it is, since parsing would change large numbers.
    const json = fields.json.toString();
    const meta = json.includes(META) ? json.slice(json.indexOf(META) + META.length, -1) : undefined;
    this.taken.annotation = { caption: fields.txt?.toString(), label: fields.cls?.toString(), meta };
  }

  /** Undefined if something that is asked of the video is not here, and the video can still give it. */
  asExtracted(video: Video, isGone: boolean): Extracted | undefined {
    const { held } = this;
    const { scratch, sizes, timestamps } = this.taken;
    const isClips = productOf(this.settings).kind === 'clips';
    const clips = isClips ? this.clipsFor(video) : undefined;
    const isWhole = (sizes.length > 0 || held.isEmpty) && !clips?.includes(undefined);
    if (!isWhole && !(isGone && sizes.length > 0)) return undefined;
    appendFileSync(scratch, '');
    const problem = 'its video is gone, and this clip was not made before';
    const outcome = {
      ...this.taken.size,
      frames: [...timestamps.keys()],
      timestamps: [...timestamps.values()],
      sizes,
      bytes: 0,
      sourceFrames: 0,
      decodedFrames: 0,
      warnings: [],
      damage: held.damage,
      isSilent: this.taken.isSilent,
      clips: clips?.flatMap((own, range) => own ?? { range, start: 0, end: 0, frames: [], problem }),
    };
    // An empty caption that the video had only for the others' sake is given anew, if they still have theirs.
    const caption = video.sidecars?.txt ? this.taken.annotation.caption : this.taken.annotation.caption || undefined;
    const annotation = isGone ? { ...this.taken.annotation, caption, ...video.folderClass } : undefined;
    return { video, spool: [scratch], leftovers: [], outcome, annotation, copied: held };
  }

  private takeImages(
    facts: Facts,
    fields: Sample['fields'],
    spool: (image: Buffer) => number,
  ): Pick<PlannedClip, 'frames'> {
    const { format, count } = this.settings;
    const { timestamps = [facts.timestamp!] } = facts;
    const frames = (facts.frames as number[] | undefined) ?? [facts.frame!];
    const digits = Math.max(3, String(count! - 1).length);
    for (const [place, frame] of frames.entries()) {
      if (this.taken.timestamps.has(frame)) continue;
      this.taken.timestamps.set(frame, timestamps[place]);
      spool(fields[facts.frames ? `${String(place).padStart(digits, '0')}.${format}` : format]);
    }
    return { frames };
  }

  /** Only the first and the last of its frames are known, and those between are taken to be evenly spread. */
  private takeFile(facts: Facts, entry: number): Pick<PlannedClip, 'frames' | 'file'> {
    const { width, height, fps, has_sound: hasSound, start_frame: first, end_frame: after } = facts;
    const count = facts.frames as number;
    const frames = Array.from(
      { length: count },
      (_, k) => first + Math.round((k * (after - 1 - first)) / (count - 1 || 1)),
    );
    return { frames, file: { entry, width, height, fps, hasSound, copiedFrames: 0 } };
  }

  /** For each range that is asked for now, its clips. */
  private clipsFor(video: Video): (PlannedClip[] | undefined)[] {
    const { oddClips, clips: listed } = this.held;
    const nameOf = ({ range, window }: Omit<PlannedClip, 'frames'>): string => `${range} ${window}`;
    const all = new Map<string, PlannedClip>(oddClips?.map((clip) => [nameOf(clip), { ...clip, frames: [] }]));
    for (const clip of this.taken.clips) {
      const { frames } = clip;
      const isPadded = oddClips ? all.get(nameOf(clip))?.isPadded : frames.at(-1) === frames.at(-2) || undefined;
      all.set(nameOf(clip), { ...clip, isPadded });
    }
    const inOrder = [...all.values()].sort((a, b) => (a.window ?? 0) - (b.window ?? 0));
    const byPlace = groupBy(inOrder, ({ range }) => String(range));
    if (!video.clips) return [byPlace.get('0')];
    const byRange = new Map(listed?.map(([, range], place) => [range, byPlace.get(String(place))]));
    return video.clips.map((wanted, range) => {
      const clips = byRange.get(rangeOf(wanted));
      // It may have failed only for want of --clamp-end.
      if (wanted.clampsEnd && clips?.some(({ problem }) => problem)) return undefined;
      return clips?.map((clip) => ({ ...clip, range }));
    });
  }
}

/** Reads the shard once. Gives what it has of each wanted video, or nothing if it is damaged, or is not what `wanted` describes. */
export async function recover(
  { name, label, wanted, folder }: RecoveryOrder,
  settings: ExtractSettings,
  signal: AbortSignal | undefined,
): Promise<Taken[]> {
  const temp = new TempFolder(folder);
  const videos = wanted.map((held) => {
    const nothing = { timestamps: new Map(), sizes: [], clips: [], size: { width: 0, height: 0 }, annotation: {} };
    return new Recovered(held, { scratch: temp.newFile(), ...nothing }, settings);
  });
  /** By a listed clip's key, or else by the video's name. */
  const owners = new Map<string, [Recovered, range: number]>();
  for (const [place, { identity, clips }] of wanted.entries())
    for (const [range, [key]] of (clips ?? [[identity]]).entries()) owners.set(key, [videos[place], range]);
  const isListed = wanted[0].clips !== undefined;
  const hasWindows = 'clipSeconds' in settings && settings.clipSeconds !== undefined;
  const reader = new ShardReader({ name, label, index: 0 }, { signal, spool: spoolInto(temp) });
  try {
    for await (const batch of reader) {
      await yieldToEventLoop(signal);
      for (const index of batch.ends.keys()) {
        const sample = sampleAt(batch, index);
        const facts = JSON.parse(sample.fields.json.toString()) as Facts;
        const [, key, window] = (hasWindows ? /^(?:\.\/)?(.*)_(\d+)$/s : /^(?:\.\/)?(.*)$/s).exec(sample.key)!;
        const [video, range] = owners.get(isListed ? key : facts.video) ?? [];
        video?.add(sample, facts, range!, hasWindows ? Number(window) : undefined);
      }
    }
  } catch (error) {
    signal?.throwIfAborted();
    const { blame, isTransient } = faultOf(error);
    const isForeign = error instanceof TypeError || error instanceof SyntaxError;
    if (!isForeign && (blame !== 'input' || isTransient)) throw error;
    return [];
  } finally {
    await reader.close();
  }
  return videos.map(({ taken }) => taken);
}
