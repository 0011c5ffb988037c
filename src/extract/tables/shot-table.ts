// The table of `shots`: a row for each shot.
import type { Size } from '../../image/geometry.js';
import type { VideoPart } from '../../video/extractor.js';
import { divideFrames } from '../../video/prune/divide.js';
import { rmSync } from 'node:fs';
import { ADDON_FIX, loadAddon } from '../../image/addon.js';
import { sumOf } from '../../io/lists.js';
import { toMicrosecond } from '../../video/select/clips.js';
import { fitToCell } from '../../video/shots/trail.js';
import type { ShotsTask, VideoShots } from '../workers/tables-service.js';
import { runParts } from '../workers/video-pool.js';
import { addAgainst } from './against.js';
import { DuplicateFinder } from './duplicates.js';
import { rowIdOf } from './names.js';
import { type Distribution, distributionOf } from './statistics.js';
import type { Subject } from './subject.js';

export type ShotRow = {
  id: string;
  video: string;
  /** In seconds from the video's first frame. The end, and the end frame, are excluded. */
  start: number;
  end: number;
  start_frame: number;
  end_frame: number;
  duration: number;
  /** The video's size and rate. */
  width: number;
  height: number;
  fps: number;
  motion: number;
  brightness: number;
  sharpness: number | null;
  crop_x: number;
  crop_y: number;
  crop_width: number;
  crop_height: number;
  hash: string;
  /** The id of the earlier shot that it repeats. */
  duplicate_of: string | null;
};

const SCORES = ['duration', 'motion', 'brightness', 'sharpness'] as const;

export interface ShotsSummary {
  /** The videos that have a row. */
  videos: number;
  seconds: number;
  duplicates: number;
  withBars: number;
  distributions: Record<(typeof SCORES)[number], Distribution | null>;
}

type ShotsSubject = Required<Omit<Subject<ShotRow, ShotsSummary>, 'shapedBy'>>;

const examine: ShotsSubject['examine'] = async (pool, source, scratch, { sensitivity = 1, maxSeconds }) => {
  const { calls, division, workers } = pool;
  const task: ShotsTask = { source, sketches: [scratch, `${scratch}.gaps`], settings: { sensitivity, maxSeconds } };
  const sketch = (parts: VideoPart[], pass: 0 | 1): Promise<Size[] | undefined> =>
    runParts(parts, workers, task.sketches[pass], (part, file) =>
      calls.call('sketchPart', source, part, file!, pass === 1),
    );
  try {
    const parts = await calls.call('shots', task, division);
    if (!Array.isArray(parts)) return parts;
    const [{ table }] = parts;
    const [size, ...others] = (await sketch(parts, 0)) ?? [];
    // A change between two parts shows in neither.
    if (size && others.every(({ width, height }) => width === size.width && height === size.height)) {
      const gaps = await calls.call('findGaps', task);
      const runs = gaps.length > 0 ? divideFrames(table, gaps, size.width * size.height, division) : [];
      if (
        await sketch(
          runs.map((frames) => ({ table, frames })),
          1,
        )
      )
        return await calls.call('shotsOfParts', task, table, size);
    }
    return (await calls.call('shots', task)) as VideoShots;
  } finally {
    for (const path of task.sketches) rmSync(path, { force: true });
  }
};

const rowsOf: ShotsSubject['rowsOf'] = (entry, findings) => {
  const found = findings.read<VideoShots>(entry);
  const stem = rowIdOf(entry.video);
  return (found?.shots ?? []).map((shot) => ({
    id: `${stem}_${String(shot.startFrame).padStart(6, '0')}`,
    video: entry.video,
    start: shot.start,
    end: shot.end,
    start_frame: shot.startFrame,
    end_frame: shot.endFrame,
    duration: toMicrosecond(shot.end - shot.start),
    width: found!.width,
    height: found!.height,
    fps: found!.fps,
    motion: shot.motion,
    brightness: shot.brightness,
    sharpness: shot.sharpness,
    crop_x: shot.crop.x,
    crop_y: shot.crop.y,
    crop_width: shot.crop.width,
    crop_height: shot.crop.height,
    hash: shot.hash,
    duplicate_of: null,
  }));
};

/** The rows of the other tables count as earlier than all of ours. */
const relate: ShotsSubject['relate'] = async (blocks, { against = [] }, { signal }) => {
  const finder = new DuplicateFinder();
  const otherIds = await addAgainst(against, finder, signal);
  for await (const rows of blocks) for (const { hash } of rows) finder.add(hash);
  const originals = await finder.find(signal);
  const isRepeated = new Uint8Array(originals.length);
  for (const original of originals) if (original >= 0) isRepeated[original] = 1;
  const ownIds = new Map<number, string>();
  let next = otherIds.length;
  const complete = (row: ShotRow): void => {
    if (isRepeated[next]) ownIds.set(next, row.id);
    row.hash = fitToCell(row.hash);
    const original = originals[next++];
    row.duplicate_of = original < 0 ? null : (otherIds[original] ?? ownIds.get(original));
  };
  return { complete };
};

const startSummary: ShotsSubject['startSummary'] = () => {
  const counts = { videos: 0, duplicates: 0, withBars: 0 };
  const values = SCORES.map((): number[] => []);
  let video: string | undefined;
  return {
    add(row) {
      counts.videos += Number(row.video !== video);
      video = row.video;
      counts.duplicates += Number(row.duplicate_of !== null);
      counts.withBars += Number(row.crop_width < row.width || row.crop_height < row.height);
      for (const [i, name] of SCORES.entries()) if (row[name] !== null) values[i].push(row[name]);
    },
    finish() {
      const [duration, motion, brightness, sharpness] = values.map(distributionOf);
      const seconds = toMicrosecond(sumOf(values[0], Number));
      return { ...counts, seconds, distributions: { duration, motion, brightness, sharpness } };
    },
  };
};

export const SHOT_TABLE: ShotsSubject = {
  name: 'shots',
  columns: {
    id: 'STRING',
    video: 'STRING',
    start: 'DOUBLE',
    end: 'DOUBLE',
    start_frame: 'INT64',
    end_frame: 'INT64',
    duration: 'DOUBLE',
    width: 'INT64',
    height: 'INT64',
    fps: 'DOUBLE',
    motion: 'DOUBLE',
    brightness: 'DOUBLE',
    sharpness: 'DOUBLE',
    crop_x: 'INT64',
    crop_y: 'INT64',
    crop_width: 'INT64',
    crop_height: 'INT64',
    hash: 'STRING',
    duplicate_of: 'STRING',
  },
  onStart({ onNotice }) {
    const { problem } = loadAddon();
    if (problem)
      onNotice?.(`measuring frames in JavaScript, which is slower: ${problem}. For the tuned path, ${ADDON_FIX}.`);
  },
  examine,
  rowsOf,
  relate,
  startSummary,
};
