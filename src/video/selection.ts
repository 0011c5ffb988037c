// Which frames are wanted. The rule exists twice: as code for a known list of timestamps, and as an ffmpeg expression
// for a video whose frames are only found by decoding. The tests hold the two to the same answers.

export type Sampling =
  { by: 'every'; step: number } | { by: 'fps'; fps: number } | { by: 'count'; count: number } | { by: 'keyframes' };

/** Times count from the first frame. The start is included and the end is not. */
export interface Selection {
  sampling: Sampling;
  startSeconds: number;
  endSeconds?: number;
}

/** The frames between start and end. */
export interface FrameRange {
  first: number;
  length: number;
}

// Containers round timestamps, Matroska to milliseconds. Half a tick, and a hair more, undoes that.
const SLACK_TICKS = 0.5001;
const MAX_SLACK_SECONDS = 0.00051;

/** A frame's time for comparing with the selection: seconds from its start. */
export function secondsIntoSelection(ticks: number, tickSeconds: number, selection: Selection): number {
  return ticks * tickSeconds + Math.min(SLACK_TICKS * tickSeconds, MAX_SLACK_SECONDS) - selection.startSeconds;
}

export function selectionSeconds({ startSeconds, endSeconds = Infinity }: Selection): number {
  return endSeconds - startSeconds;
}

/** The steps between `count` frames spread over `range`, first and last included, as a fraction. */
function spread(count: number, range: FrameRange): [frames: number, steps: number] {
  const steps = Math.min(count, range.length) - 1;
  return steps < 1 ? [range.length + 1, 1] : [range.length - 1, steps];
}

/** The numbers of the wanted frames. `ticks` rise from 0. */
export function selectFrames(
  selection: Selection,
  ticks: ArrayLike<number>,
  tickSeconds: number,
  isKey: (frame: number) => boolean,
): number[] {
  const secondsOf = (frame: number): number => secondsIntoSelection(ticks[frame], tickSeconds, selection);
  const inRange: number[] = [];
  for (let frame = 0; frame < ticks.length; frame++) {
    if (secondsOf(frame) >= 0 && secondsOf(frame) < selectionSeconds(selection)) inRange.push(frame);
  }
  const { sampling } = selection;
  switch (sampling.by) {
    case 'every':
      return inRange.filter((frame) => frame % sampling.step === 0);
    case 'keyframes':
      return inRange.filter(isKey);
    case 'fps': {
      const slot = (frame: number): number => Math.floor(secondsOf(frame) * sampling.fps);
      return inRange.filter((frame, i) => i === 0 || slot(frame) > slot(frame - 1));
    }
    case 'count': {
      const [frames, steps] = spread(sampling.count, { first: inRange[0], length: inRange.length });
      const length = Math.min(sampling.count, inRange.length);
      return Array.from({ length }, (_, k) => inRange[Math.round((k * frames) / steps)]);
    }
  }
}

function samplingExpression(sampling: Sampling, range: FrameRange | undefined): string {
  switch (sampling.by) {
    case 'every':
      return `not(mod(N,${sampling.step}))`;
    case 'keyframes':
      return '1'; // setpts cannot see the flag, so `select` tests it
    case 'fps':
      return `if(gte(floor(ld(1)*${sampling.fps}),ld(2)),1+0*st(2,floor(ld(1)*${sampling.fps})+1))`;
    case 'count': {
      if (!range) return '0';
      const [frames, steps] = spread(sampling.count, range);
      return `eq(round(round((N-${range.first})*${steps}/${frames})*${frames}/${steps}),N-${range.first})`;
    }
  }
}

/**
 * An expression for `setpts` that gives twice a frame's ticks since the first frame, plus 1 if it is wanted.
 * `--count` needs the `range`, and wants nothing without it.
 */
export function markingExpression(selection: Selection, range: FrameRange | undefined): string {
  const beforeEnd = selection.endSeconds === undefined ? '1' : `lt(ld(1),${selectionSeconds(selection)})`;
  return [
    'st(0,if(isnan(PTS),ld(0),PTS-STARTPTS))',
    `st(1,ld(0)*TB+min(${SLACK_TICKS}*TB,${MAX_SLACK_SECONDS})-${selection.startSeconds})`,
    `2*ld(0)+if(gte(ld(1),0)*${beforeEnd},${samplingExpression(selection.sampling, range)})`,
  ].join(';');
}
