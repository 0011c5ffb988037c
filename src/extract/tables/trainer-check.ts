// `probe --for TRAINER`: three more columns, which say what that trainer would do to each clip.
import { extname } from 'node:path';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import { ignoreInputFault } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import { type TrainerName, TRAINERS } from '../../options/trainers.js';
import type { ProbeRow, ProbeSummary } from './probe-table.js';
import type { Subject } from './subject.js';

export type TrainerColumns = {
  /** Why it would be skipped. */
  skipped: string | null;
  /** What would be cut off it. */
  cut: string | null;
  /** How many times as fast as it should it would play. */
  speed: number | null;
};

export interface TrainerSummary {
  name: TrainerName;
  /** How many clips would be used as they are. */
  fit: number;
  problems: Record<'skipped' | 'cut' | 'wrongSpeed', { count: number; examples: { source: string; cause: string }[] }>;
}

const EXAMPLES = 10;
/** 23.976 frames a second pass for 24. */
const MAX_SPEED_ERROR = 0.002;

/** Undefined where there is no folder to look in. */
async function hasCaption(video: string): Promise<boolean | undefined> {
  const location = locate(`${video.slice(0, video.length - extname(video).length)}.txt`);
  if (!location.canList || !(await locate(video).info().catch(ignoreInputFault))) return undefined;
  return (await location.info().catch(ignoreInputFault)) !== undefined;
}

function judgeClip(row: ProbeRow, name: TrainerName, isUncaptioned: boolean): TrainerColumns {
  if (row.error !== null) return { skipped: 'it cannot be read', cut: null, speed: null };
  const { fps, frameStep, sideStep, frameCounts } = TRAINERS[name];
  const [frames, least, most] = [row.frames!, frameCounts[0], frameCounts.at(-1)!];
  const used = Math.min(most, frames - ((frames - 1) % frameStep));
  const skips = [
    frames < least && `it has ${frames} frames, and the shortest frame bucket has ${least}`,
    isUncaptioned && 'it has no .txt beside it',
  ];
  const cuts = [
    used < frames && frames >= least && `to ${used} of its ${frames} frames`,
    (row.width! % sideStep > 0 || row.height! % sideStep > 0) &&
      `to sides in ${sideStep}s, from ${row.width}x${row.height}`,
  ];
  const join = (words: (string | false)[]): string | null => words.filter(Boolean).join('; ') || null;
  return { skipped: join(skips), cut: join(cuts), speed: Number((fps / row.fps!).toFixed(3)) };
}

function speedProblemOf({ speed, fps, variable_rate: isVariable }: ProbeRow): string | null {
  if (typeof speed !== 'number') return null;
  if (Math.abs(speed - 1) > MAX_SPEED_ERROR) return `${speed} times as fast, since it has ${fps} frames a second`;
  return isVariable ? 'unevenly, since its rate varies' : null;
}

export function checkedFor(probe: Subject<ProbeRow, ProbeSummary>, name: TrainerName): Subject<ProbeRow, ProbeSummary> {
  return {
    ...probe,
    columns: { ...probe.columns, skipped: 'STRING', cut: 'STRING', speed: 'DOUBLE' },
    async relate(blocks, _, { signal }) {
      const uncaptioned = new Set<string>();
      for await (const rows of blocks) {
        signal?.throwIfAborted();
        await forEachLimited(rows, FILE_CONCURRENCY, async ({ video }) => {
          if ((await hasCaption(video)) === false) uncaptioned.add(video);
        });
      }
      return { complete: (row) => void Object.assign(row, judgeClip(row, name, uncaptioned.has(row.video))) };
    },
    startSummary() {
      const summing = probe.startSummary();
      const none = (): TrainerSummary['problems']['cut'] => ({ count: 0, examples: [] });
      const trainer = { name, fit: 0, problems: { skipped: none(), cut: none(), wrongSpeed: none() } };
      return {
        add(row) {
          summing.add(row);
          const causes = { skipped: row.skipped, cut: row.cut, wrongSpeed: speedProblemOf(row) };
          if (Object.values(causes).every((cause) => !cause)) trainer.fit++;
          for (const [kind, cause] of Object.entries(causes)) {
            const problem = trainer.problems[kind as keyof typeof causes];
            if (cause && ++problem.count <= EXAMPLES) problem.examples.push({ source: row.video, cause });
          }
        },
        finish: () => ({ ...summing.finish(), trainer }),
      };
    },
  };
}
