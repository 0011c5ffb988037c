// The table of `probe`: a row for each video.
import { sumOf } from '../../io/lists.js';
import type { VideoFacts } from '../../video/probe/facts.js';
import { toMicrosecond } from '../../video/select/clips.js';
import type { Entry, Findings } from './findings.js';
import { rowIdOf } from './names.js';
import { Counter, type Distribution, distributionOf, type Frequencies } from './statistics.js';
import type { Subject } from './subject.js';
import { checkedFor, type TrainerColumns, type TrainerSummary } from './trainer-check.js';

/** A broken video has only `id`, `video`, `error` and perhaps `bytes`. */
export type ProbeRow = {
  id: string;
  video: string;
  bytes: number | null;
  /** In seconds, with the last frame. */
  duration: number | null;
  frames: number | null;
  fps: number | null;
  width: number | null;
  height: number | null;
  container: string | null;
  codec: string | null;
  pixel_format: string | null;
  bit_depth: number | null;
  variable_rate: boolean | null;
  interlaced: boolean | null;
  hdr: boolean | null;
  rotated: boolean | null;
  non_square_pixels: boolean | null;
  /** The longest, in seconds. */
  keyframe_interval: number | null;
  audio_codec: string | null;
  audio_rate: number | null;
  audio_channels: number | null;
  error: string | null;
} & Partial<TrainerColumns>;

const ODDITIES = ['variable_rate', 'interlaced', 'hdr', 'rotated', 'non_square_pixels'] as const;

/** Of the rows that are no broken video. */
export interface ProbeSummary {
  videos: number;
  seconds: number;
  frames: number;
  bytes: number;
  sizes: Frequencies;
  codecs: Frequencies;
  rates: Frequencies;
  /** How many videos are like that. */
  oddities: Record<(typeof ODDITIES)[number] | 'over_8_bits' | 'no_sound', number>;
  distributions: Record<'duration' | 'keyframe_interval', Distribution | null>;
  /** Only with `for`. */
  trainer?: TrainerSummary;
}

function rowsOf(entry: Entry, findings: Findings): ProbeRow[] {
  const facts = findings.read<VideoFacts>(entry);
  return [
    {
      id: rowIdOf(entry.video),
      video: entry.video,
      bytes: facts?.bytes ?? entry.bytes ?? null,
      duration: facts?.duration ?? null,
      frames: facts?.frames ?? null,
      fps: facts?.fps ?? null,
      width: facts?.width ?? null,
      height: facts?.height ?? null,
      container: facts?.container ?? null,
      codec: facts?.codec ?? null,
      pixel_format: facts?.pixelFormat ?? null,
      bit_depth: facts?.bitDepth ?? null,
      variable_rate: facts?.isVariableRate ?? null,
      interlaced: facts?.isInterlaced ?? null,
      hdr: facts?.isHdr ?? null,
      rotated: facts?.isRotated ?? null,
      non_square_pixels: facts?.hasNonSquarePixels ?? null,
      keyframe_interval: facts?.keyframeSeconds ?? null,
      audio_codec: facts?.audio?.codec ?? null,
      audio_rate: facts?.audio?.rate ?? null,
      audio_channels: facts?.audio?.channels ?? null,
      error: entry.error ?? null,
    },
  ];
}

function startSummary(): ReturnType<Subject<ProbeRow, ProbeSummary>['startSummary']> {
  const [sizes, codecs, rates] = [new Counter(), new Counter(), new Counter()];
  const oddities = {
    variable_rate: 0,
    interlaced: 0,
    hdr: 0,
    rotated: 0,
    non_square_pixels: 0,
    over_8_bits: 0,
    no_sound: 0,
  };
  const sums = { frames: 0, bytes: 0 };
  const durations: number[] = [];
  const intervals: number[] = [];
  return {
    add(row) {
      if (row.error !== null) return;
      sums.frames += row.frames!;
      sums.bytes += row.bytes!;
      durations.push(row.duration!);
      intervals.push(row.keyframe_interval!);
      sizes.add(`${row.width}x${row.height}`);
      codecs.add(row.codec!);
      rates.add(String(Number(row.fps!.toFixed(2))));
      for (const name of ODDITIES) oddities[name] += Number(row[name]);
      oddities.over_8_bits += Number(row.bit_depth! > 8);
      oddities.no_sound += Number(row.audio_codec === null);
    },
    finish: () => ({
      videos: durations.length,
      seconds: toMicrosecond(sumOf(durations, Number)),
      ...sums,
      sizes: sizes.commonest(),
      codecs: codecs.commonest(),
      rates: rates.commonest(),
      oddities,
      distributions: { duration: distributionOf(durations), keyframe_interval: distributionOf(intervals) },
    }),
  };
}

export const PROBE_TABLE: Subject<ProbeRow, ProbeSummary> = {
  name: 'probe',
  columns: {
    id: 'STRING',
    video: 'STRING',
    bytes: 'INT64',
    duration: 'DOUBLE',
    frames: 'INT64',
    fps: 'DOUBLE',
    width: 'INT64',
    height: 'INT64',
    container: 'STRING',
    codec: 'STRING',
    pixel_format: 'STRING',
    bit_depth: 'INT64',
    variable_rate: 'BOOLEAN',
    interlaced: 'BOOLEAN',
    hdr: 'BOOLEAN',
    rotated: 'BOOLEAN',
    non_square_pixels: 'BOOLEAN',
    keyframe_interval: 'DOUBLE',
    audio_codec: 'STRING',
    audio_rate: 'INT64',
    audio_channels: 'INT64',
    error: 'STRING',
  },
  examine: ({ calls }, source, _, { deep = false }) => calls.call('probe', source, deep),
  rowsOf,
  startSummary,
  shapedBy: (shape) => (shape.for ? checkedFor(PROBE_TABLE, shape.for) : PROBE_TABLE),
};
