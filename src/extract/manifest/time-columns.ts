// Tells, from their names and cells, the columns that may hold a clip's range.
import { parseClock } from '../../options/checks.js';
import { listIn } from '../../table/python-list.js';

export type Side = 'start' | 'end';

/** `videoStartSec`, `video-start-sec` and `Video start (sec)` all become `video_start_sec`. */
export const plainName = (name: string): string =>
  name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '_')
    .replace(/^_|_$/g, '');

const SECONDS = '(time|timestamp|s|secs?|seconds?)';
const UNIT = '(times?|timestamps?|secs?|seconds?|frames?|ms)';
const WORDS = { start: '(start|begin|onset)', end: '(end|stop|finish)' };

const bySide = (pattern: (word: string) => string): Record<Side, RegExp> => ({
  start: new RegExp(pattern(WORDS.start)),
  end: new RegExp(pattern(WORDS.end)),
});

/** Kinetics' `time_start` is not plain: it counts in the YouTube video, and most users have the trimmed one. */
const PLAIN = bySide((word) => `^(video_)?${word}(_?${SECONDS}){0,2}$`);
const LIKELY = bySide((word) => `(^|_)(${UNIT}|t|clip|seg|segment)?${word}(s|ing|ning)?${UNIT}?(_|$)`);
const ALSO_LIKELY = {
  start: /^(from|t0|(first|from)_(frame|time)|(frame|time)_from|offset(_(s|secs?|seconds))?)$/,
  end: /^(to|until|(last|to)_(frame|time)|(frame|time)_to)$/,
};
const RANGE_NAME = /(^|_)(time|timestamp|ts|segment|window|span|range|interval|clip|moment)s?(_|$)/;
const TIME = String.raw`(\d+:)*\d+([.,]\d+)?`;
const SPELLED_RANGE = new RegExp(String.raw`^\(?${TIME}\s*(-+>?|–|to|,\s)\s*${TIME}\)?$`);

export const isPlainly = (side: Side, name: string): boolean => PLAIN[side].test(plainName(name));

export function mayBe(side: Side, name: string): boolean {
  const plain = plainName(name);
  return !/(^|_)(date|year|day)(_|$)/.test(plain) && (LIKELY[side].test(plain) || ALSO_LIKELY[side].test(plain));
}

export const mayBeLength = (name: string): boolean =>
  /^((clip|segment)_)?(duration|dur|length|(n|num)_?frames|frame_count)(_(s|secs?|seconds))?$/.test(plainName(name));

export const isNamedLikeRange = (name: string): boolean => RANGE_NAME.test(plainName(name));

/** The unit that a name states. `keyframe_start_sec` is in seconds. */
export function unitOf(name: string): 'seconds' | 'frames' | 'milliseconds' {
  const plain = plainName(name);
  if (/(^|_)(ms|msecs?|millis|milliseconds?)(_|$)/.test(plain)) return 'milliseconds';
  return /frame/.test(plain) && !/time|(^|_)(s|secs?|seconds?)(_|$)/.test(plain) ? 'frames' : 'seconds';
}

function timeIn(cell: unknown): number | undefined {
  if (typeof cell === 'number' || typeof cell === 'bigint') return Number(cell);
  return typeof cell === 'string'
    ? parseClock(
        cell
          .trim()
          .replace(',', '.')
          .replace(/\s*m?s$/, ''),
      )
    : undefined;
}

export const holdsTime = (cell: unknown): boolean => timeIn(listIn(cell)?.[0] ?? cell) !== undefined;

const isPair = (value: unknown): boolean =>
  Array.isArray(value) && value.length === 2 && (timeIn(value[0]) ?? NaN) < (timeIn(value[1]) ?? NaN);

/** As ActivityNet's, Kinetics' and YouCook2's `annotations` have them. */
const isTimedObject = (value: unknown): boolean =>
  typeof value === 'object' &&
  value !== null &&
  !ArrayBuffer.isView(value) &&
  Object.entries(value).some(
    ([name, inner]) => (isPair(inner) && isNamedLikeRange(name)) || (mayBe('start', name) && holdsTime(inner)),
  );

/** One pair may be a size as well, so it counts only under a name that says range. */
export function holdsRanges(cell: unknown, isNamedSo: boolean): boolean {
  const list = listIn(cell);
  if (!list) return typeof cell === 'string' ? isNamedSo && SPELLED_RANGE.test(cell.trim()) : isTimedObject(cell);
  if (isNamedSo) return isPair(list) || list.some(isPair) || isTimedObject(list[0]);
  return list.length > 0 && (list.every(isPair) || isTimedObject(list[0]));
}
