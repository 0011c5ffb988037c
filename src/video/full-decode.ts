// Decodes every frame of a video, numbers them, and judges whether any is lost.
import { badInput } from '../io/faults.js';
import { framesOfClips, type PlannedClip } from './select/clips.js';
import { Complaints } from './complaints.js';
import { breaksOnlyAtJoins } from './container/truncation.js';
import type { ImageTarget } from './convert/conversion.js';
import { type DecodeNotes, type Frame, type OpenVideo, spanOf, type VideoBytes } from './decoder.js';
import { type Picture, sameLayout, sameShape } from './convert/picture.js';
import { clipsIn, endOfClips, type Sampling, type Selection, Selector } from './select/selection.js';
import { FrameTimes } from './select/frame-times.js';
import { withRanges } from '../io/bytes/ranges.js';

/** What became of one video's frames. */
export interface Decoded {
  /** The picture of the first frame that was decoded. */
  first: Picture;
  /** Frames in the video, or up to the selection's end; and how many of them were decoded. */
  sourceFrames: number;
  decodedFrames: number;
  /** What is lost or wrong. Only `--allow-damaged` lets it pass. */
  damage?: string;
  warnings: string[];
  /** The clips, if the selection is of clips. Each of their frames was taken once. */
  clips?: PlannedClip[];
}

export type Emit = (frame: number, seconds: number, decoded: Frame) => void | Promise<void>;

interface FullDecode {
  source: VideoBytes;
  video: OpenVideo;
  selection: Selection;
  /** How many frames the packets promise, if they prove it. */
  expected: number | undefined;
  /** Each frame's time, in place of the decoder's. */
  seconds: readonly number[] | undefined;
  target: ImageTarget;
  emit: Emit;
}

/** A picture whose size or pixel shape differs from that of the frame before. */
export interface Reshaping {
  frame: number;
  picture: Picture;
}

/** What only a pass without a target gathers. */
interface Timed {
  ticks: number[];
  tickSeconds: number;
  reshapings: Reshaping[];
}

export const SIZE_CHANGES = 'its picture size or format changes; all frames are written at the first size';

/** A longer step between two frames' times, counted in frames, is a gap. */
const MAX_LEAP_FRAMES = 1.5;

/** A transport stream's counters start again wherever segments were joined, which libav takes for lost packets. */
function findLostPackets(source: VideoBytes, { complaints }: DecodeNotes, times: FrameTimes): string | undefined {
  if (complaints.corruptPacket === undefined) return undefined;
  const isJoined = times.longestLeap < MAX_LEAP_FRAMES && withRanges(spanOf(source), breaksOnlyAtJoins);
  return isJoined ? undefined : complaints.corruptPacket;
}

function warningsAbout(notes: DecodeNotes, varies: boolean, damage: string | undefined): string[] {
  const { clock, complaints, startsMidGroup, isRateGuessed } = notes;
  const rate = Number((1 / (clock.frameTicks * clock.tickSeconds)).toFixed(3));
  const harmless = !damage && !startsMidGroup && complaints.errors[0];
  return [
    varies && SIZE_CHANGES,
    startsMidGroup &&
      'it starts between keyframes; the pictures before the first keyframe cannot be decoded, and are left out',
    isRateGuessed && `it is a raw stream that may state no frame rate; its times assume ${rate} frames a second`,
    harmless && `ffmpeg said "${harmless}", but no frame is known to be lost`,
  ].filter((words) => typeof words === 'string');
}

/** Without a `target`, it only counts and times. */
async function decodeOnce(
  job: Omit<FullDecode, 'target' | 'emit'> & Partial<FullDecode>,
  selection: Selection<Sampling>,
  target: ImageTarget | undefined,
  total?: number,
): Promise<Decoded & Timed & { inRange: number }> {
  const notes: DecodeNotes = {
    clock: { tickSeconds: 0, frameTicks: 0, mayJump: false },
    complaints: new Complaints(),
    startsMidGroup: false,
    isRateGuessed: false,
  };
  let start: { first: Picture; times: FrameTimes; selector: Selector } | undefined;
  const allTicks: number[] = [];
  const reshapings: Reshaping[] = [];
  let frames = 0;
  let varies = false;
  let isCutOff = false;
  for await (const frame of job.video.decodeAll(notes, target)) {
    const { picture } = frame;
    start ??= {
      first: picture,
      times: new FrameTimes(notes.clock),
      selector: new Selector(selection, notes.clock.tickSeconds, total),
    };
    const ticks = start.times.place(
      job.seconds ? Math.round(job.seconds[frames] / notes.clock.tickSeconds) : frame.ticks,
    );
    if (!target) allTicks.push(ticks);
    const verdict = start.selector.judge(frames, ticks, frame.isKey);
    if ((isCutOff = verdict === 'end')) break;
    varies ||= !sameLayout(start.first, picture);
    if (!target && !sameShape(reshapings.at(-1)?.picture ?? start.first, picture))
      reshapings.push({ frame: frames, picture: { ...picture } });
    if (verdict === 'take' && target) await job.emit!(frames, ticks * notes.clock.tickSeconds, frame);
    frames++;
  }
  const { complaints } = notes;
  if (complaints.shortage) throw new Error(`the decoder ran short: ${complaints.shortage}`);
  if (!start) throw badInput(['no frame could be decoded', ...complaints.errors].join('; '));
  const { expected = 0 } = job;
  const damage =
    (!isCutOff && frames < expected ? `only ${frames} of its ${expected} frames could be decoded` : undefined) ??
    complaints.damage ??
    findLostPackets(job.source, notes, start.times);
  const warnings = warningsAbout(notes, varies, damage);
  const timing = { inRange: start.selector.inRange, ticks: allTicks, tickSeconds: notes.clock.tickSeconds, reshapings };
  return { first: start.first, sourceFrames: frames, decodedFrames: frames, damage, warnings, ...timing };
}

/** Decodes the video to learn the times of its frames, and plans the clips of the selection from those. */
export async function timeClips(
  job: Omit<FullDecode, 'target' | 'emit'>,
): Promise<Decoded & Timed & { clips: PlannedClip[] }> {
  const { sampling, endSeconds: end } = job.selection;
  const endSeconds = sampling.by === 'clips' ? endOfClips(sampling, end) : end;
  const timed = await decodeOnce(job, { sampling: { by: 'keyframes' }, startSeconds: 0, endSeconds }, undefined);
  return { ...timed, clips: clipsIn(job.selection, timed)! };
}

/** Emits frames that an earlier decode has seen. */
export async function decodeListed(job: FullDecode, frames: number[]): Promise<Decoded> {
  const taken = await decodeOnce(job, { sampling: { by: 'list', frames }, startSeconds: 0 }, job.target);
  if (taken.sourceFrames <= frames.at(-1)!) throw new Error('the decoder gave fewer frames the second time');
  return taken;
}

/** Clips, and a count of frames, need the times of all frames before the first can be chosen. */
export async function decodeInFull(job: FullDecode): Promise<Decoded> {
  const { sampling } = job.selection;
  if (sampling.by !== 'clips') {
    const selection = { ...job.selection, sampling };
    const total = sampling.by === 'count' ? (await decodeOnce(job, selection, undefined)).inRange : undefined;
    return decodeOnce(job, selection, job.target, total);
  }
  const timed = await timeClips(job);
  const frames = framesOfClips(timed.clips);
  if (frames.length === 0) return timed;
  const taken = await decodeListed(job, frames);
  return { ...timed, damage: timed.damage ?? taken.damage };
}
