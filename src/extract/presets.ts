// `clips --for TRAINER` is only a set of other flags.
import { CLIPS } from '../options/commands/clips.js';
import { type CheckedOf, flagOf, type Table } from '../options/table.js';
import { TRAINERS } from '../options/trainers.js';

type Options = CheckedOf<typeof CLIPS>;

/** The options with the preset's filled in, and those as flags. A flag that the user gave wins over one for the same thing. */
export function withPreset(options: Options): { options: Options; flags: string | null } {
  if (options.for === undefined) return { options, flags: null };
  const { fps, frameCounts, buckets, hasSound } = TRAINERS[options.for];
  const { every, count, size, shortSide, crop, sampleRate, channels } = options;
  const words = {
    format: 'mp4',
    fps: every === undefined && String(fps),
    frameCounts: count === undefined && frameCounts.join(),
    buckets: (size ?? shortSide ?? crop) === undefined && buckets,
    trimBars: options.shots === true && 'true',
    audio: !hasSound && (sampleRate ?? channels) === undefined && 'none',
  };
  const table: Table = CLIPS.options;
  const filled: Record<string, unknown> = { ...options };
  const flags = Object.entries(words).flatMap(([name, word]) => {
    if (word === false || filled[name] !== undefined) return [];
    const option = table[name];
    const flag = `--${flagOf(name, option)}`;
    filled[name] = option.check(option.parse([word], flag), flag);
    return option.kind === 'switch' ? flag : `${flag} ${word}`;
  });
  return { options: { ...options, ...filled }, flags: flags.join(' ') };
}
