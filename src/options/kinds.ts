// The kinds of option. Each knows how to read its flag, what a repeated flag means, and which values it accepts.
// Of a plain setting the last counts. A flag that names data or a check adds up, or is refused the second time.
import { dirname, resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite, nearestExisting } from '../io/fs/files.js';
import { FOREIGN_PLACEHOLDER } from '../io/names.js';
import { parseClock, refuseValue } from './checks.js';
import type { Option, Traits } from './table.js';

/** Makes a kind of option from its reader and its check. `Own` keeps an entry's traits in its type. */
export const kindOf =
  <Input, Value = Input>(behaviour: Pick<Option<Input, Value>, 'kind' | 'parse' | 'check' | 'holds'>) =>
  <const Own extends Traits<Value> = object>(help: string, traits?: Own): Option<Input, Value> & NoInfer<Own> => ({
    ...behaviour,
    help,
    ...(traits as Own),
  });

export type Kind<Input, Value = Input> = ReturnType<typeof kindOf<Input, Value>>;
type Reader<T> = (word: string, flag: string) => T;

/** A `parse` for a plain setting. */
export const last =
  <T>(read: Reader<T>): Option<T>['parse'] =>
  (words, flag) =>
    words.map((word) => read(checkText(word, flag), flag)).at(-1)!;

/** A `parse` for a flag of which a second can be neither added nor dropped. */
export const onlyOne =
  <T>(read: Reader<T>, advice = ''): Option<T>['parse'] =>
  (words, flag) => {
    if (words.length > 1) throw new RefusedError(`${flag} can be given only once${advice && `; ${advice}`}`);
    return read(words[0], flag);
  };

/** An unset shell variable gives an empty word, which must not pass for an absent flag. */
export function checkText(value: unknown, flag: string): string {
  if (typeof value !== 'string') refuseValue(flag, 'text', value);
  if (value === '') throw new RefusedError(`${flag} has an empty value; is a shell variable not set?`);
  return value;
}

const checkBoolean = (value: unknown, flag: string): boolean =>
  typeof value === 'boolean' ? value : refuseValue(flag, 'true or false', value);

export const readBoolean: Reader<boolean> = (word, flag) =>
  /^(1|0|true|false)$/.test(word) ? /1|true/.test(word) : refuseValue(flag, '1 or 0, or true or false', word);

export const readNumber: Reader<number> = (word, flag) =>
  word.trim() === '' || Number.isNaN(Number(word)) ? refuseValue(flag, 'a number', word) : Number(word);

/** A switch that is off unless it is given. False and absent are the same, also in stored settings. */
export const toggle = kindOf<boolean, boolean | undefined>({
  kind: 'switch',
  parse: last(readBoolean),
  check: (value, flag) => checkBoolean(value, flag) || undefined,
});

/** A switch for which `--no-NAME`, or false, says something. */
export const negatable = kindOf<boolean>({ kind: 'switch', parse: last(readBoolean), check: checkBoolean });

/** The check of a whole number, for kinds of their own. */
export const wholeIn =
  (low: number, high: number) =>
  (value: unknown, flag: string): number =>
    Number.isSafeInteger(value) && Number(value) >= low && Number(value) <= high
      ? Number(value)
      : refuseValue(flag, `a whole number from ${low} to ${high}`, value);

/** The same for any number above 0. */
export const positiveUpTo =
  (high: number) =>
  (value: unknown, flag: string): number =>
    typeof value === 'number' && value > 0 && value <= high
      ? value
      : refuseValue(flag, `a number above 0, and at most ${high}`, value);

const numberIn =
  (low: number, high: number) =>
  (value: unknown, flag: string): number =>
    typeof value === 'number' && value >= low && value <= high
      ? value
      : refuseValue(flag, `a number from ${low} to ${high}`, value);

const numeric = (check: Option<number>['check']): Kind<number> =>
  kindOf({ kind: 'number', parse: last(readNumber), check });

export const whole = (low: number, high: number): Kind<number> => numeric(wholeIn(low, high));
export const positive = (high: number): Kind<number> => numeric(positiveUpTo(high));
export const between = (low: number, high: number): Kind<number> => numeric(numberIn(low, high));

/** Node's timers overflow at 2^31 ms, and then fire at once. */
export const MAX_WAIT_SECONDS = 2_000_000;
/** More samples or frames than any dataset has, and well within what a double counts exactly. */
export const MAX_COUNT = 1e15;
export const MAX_SIDE = 16_383;

/** A time in a video, in seconds. */
export const clock = kindOf<number>({
  kind: 'string',
  parse: last((word, flag) => parseClock(word) ?? refuseValue(flag, 'seconds or [HH:]MM:SS', word)),
  check: numberIn(0, 1e9),
});

/** K, M, G and T are powers of 1024, with or without `iB`. KB, MB, GB and TB are powers of 1000. */
const readBytes: Reader<number> = (word, flag) => {
  const [, number, prefix, suffix] =
    /^(\d+\.?\d*(?:e\d+)?) ?([kmgt]?)(i?b?)$/.exec(word.toLowerCase()) ??
    refuseValue(flag, 'a size, such as 500M or 1G', word);
  return Math.floor(Number(number) * (suffix === 'b' ? 1000 : 1024) ** ' kmgt'.indexOf(prefix || ' '));
};

export const bytes = (low: number): Kind<number> =>
  kindOf({ kind: 'size', parse: last(readBytes), check: wholeIn(low, 2 ** 50) });

export const pixels = kindOf<{ width: number; height: number }>({
  kind: 'size',
  parse: last((word, flag) => {
    const [, width, height = width] =
      /^(\d+)(?:[x×](\d+))?$/i.exec(word) ?? refuseValue(flag, 'N or WIDTHxHEIGHT, such as 640x360', word);
    return { width: Number(width), height: Number(height) };
  }),
  check(value, flag) {
    if (typeof value !== 'object' || value === null) refuseValue(flag, '{ width, height }', value);
    const { width, height } = value as Record<string, unknown>;
    const side = wholeIn(1, MAX_SIDE);
    return { width: side(width, `each side of ${flag}`), height: side(height, `each side of ${flag}`) };
  },
});

export const choice = <const Choice extends string>(...choices: Choice[]): Kind<Choice> =>
  kindOf({
    kind: 'string',
    parse: last((word) => word as Choice),
    check: (value, flag) => choices.find((one) => one === value) ?? refuseValue(flag, choices.join(' or '), value),
  });

/** A plain setting in words, such as a partition. */
export const text = kindOf<string>({ kind: 'string', holds: 'text', parse: last(String), check: checkText });

/** One name of data, such as the output. */
export const single = kindOf<string>({ kind: 'string', parse: onlyOne(String), check: checkText });

/** A list to which each flag adds. `split` makes several values of one word. The library also takes a lone value. */
export const listOf = <T>(
  check: Option<T>['check'],
  split: Reader<T[]>,
): Kind<T | readonly T[], readonly NoInfer<T>[]> =>
  kindOf<T | readonly T[], readonly T[]>({
    kind: 'string',
    parse: (words, flag) => words.flatMap((word) => split(word, flag)),
    check: (value, flag) => [value].flat().map((one) => check(one, flag)),
  });

/** Values apart by commas or spaces. */
export function splitWords(word: string, flag: string): string[] {
  const words = word.split(/[,\s]+/).filter(Boolean);
  checkText(words.join(), flag);
  return words;
}

/** Names of data or checks, each kept as it is. */
export const texts = listOf(checkText, (word) => [word]);
/** The bare arguments of a command that takes any number. */
export const operands = kindOf<readonly string[]>({ ...texts(''), parse: (words) => words });
export const words = listOf(checkText, splitWords);

function checkRecord<T>(value: unknown, flag: string, form: string, check: Option<T>['check']): Record<string, T> {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) refuseValue(flag, form, value);
  const given = Object.entries(value).filter(([, one]) => one !== undefined);
  return Object.fromEntries(given.map(([name, one]) => [checkText(name, flag), check(one, `${flag} ${name}`)]));
}

/** `NAME=VALUE`, to which each flag adds. `form` is how messages spell that. */
export const pairs = (form: string, checkValue = checkText): Kind<Record<string, string>> =>
  kindOf({
    kind: 'string',
    parse(words, flag) {
      const found = new Map<string, string>();
      for (const word of words) {
        const [, name, value] = /^([^=]+)=(.*)$/s.exec(word) ?? refuseValue(flag, form, word);
        if ((found.get(name) ?? value) !== value) throw new RefusedError(`${flag} gives ${name} two values`);
        found.set(name, value);
      }
      return Object.fromEntries(found);
    },
    check: (value, flag) => checkRecord(value, flag, form, checkValue),
  });

const SHARES = 'different names with their shares, such as train=98,val=2';

export const shares = kindOf<Record<string, number>>({
  kind: 'string',
  parse: onlyOne((word, flag) => {
    const found = word.split(',').map((pair) => /^\s*([^=\s]+)=(\d*\.?\d+)%?\s*$/.exec(pair));
    if (found.includes(null) || new Set(found.map((pair) => pair![1])).size < found.length)
      refuseValue(flag, SHARES, word);
    return Object.fromEntries(found.map((pair) => [pair![1], Number(pair![2])]));
  }),
  check: (value, flag) => checkRecord(value, flag, SHARES, positiveUpTo(MAX_COUNT)),
});

/** Refuses a placeholder in the part of a path that does not exist yet, since nothing fills it. */
export function checkLiteralPath(value: unknown, flag: string): string {
  const path = resolve(checkText(value, flag));
  const found = FOREIGN_PLACEHOLDER.exec(path.slice(nearestExisting(path).length))?.[0];
  if (found) throw new RefusedError(`nothing fills ${found} in ${flag}; take it out`);
  return String(value);
}

/** One output that is written as it is named. */
export const literalPath = kindOf<string>({ ...single(''), check: checkLiteralPath });

/** A picture to write. It is checked before any work, since it is drawn last. */
export const png = kindOf<string>({
  kind: 'string',
  parse: onlyOne(String),
  check: (value, flag) =>
    /\.png$/i.test(checkLiteralPath(value, flag)) && canWrite(dirname(resolve(String(value))))
      ? resolve(String(value))
      : refuseValue(flag, 'a .png file that can be written', value),
});

/** A function, which only the library can be given. */
export const callback = <Fn>(help: string): Option<Fn> & { only: 'library' } =>
  kindOf<Fn>({
    kind: 'string',
    parse: (_, flag) => refuseValue(flag, 'a function', 'text'),
    check: (value, flag) => (typeof value === 'function' ? (value as Fn) : refuseValue(flag, 'a function', value)),
  })(help, { only: 'library' });
