// An option is declared once, in its command's table. Its flag, help, type and check all follow from that entry.
import type { Control } from '../io/control.js';
import { RefusedError } from '../io/errors.js';
import { whole } from './kinds.js';
import { nearest } from './nearest.js';

/** What an entry may say besides its kind and its help. */
export interface Traits<Value = unknown> {
  /** Default: the option's name with hyphens, as in `--short-side` for `shortSide`. */
  flag?: string;
  /** Other spellings of the flag, such as those of the scripts that we replace. */
  aliases?: readonly string[];
  default?: Value;
  /** For the help, when the default is not one value. */
  shownDefault?: string;
  isRequired?: true;
  /** It shapes the output, so a job stores it and refuses a change. Other options may differ from run to run. */
  isSetting?: true;
  /** The command line gives it as bare arguments. */
  isPositional?: true;
  /** It may stand in for the bare inputs. */
  namesInputs?: true;
  only?: 'cli' | 'library';
  /** It changes only what the command prints, so the Python function lacks it. */
  isForTerminal?: true;
  /** What its text is, if not a path. Python takes no path object for `text`, and keeps one for a `program` off the PATH. */
  holds?: 'text' | 'program';
  /** Its heading in the help. */
  group?: string;
}

/** `Input` is what a caller may pass, and `Value` what the check makes of it. */
export interface Option<Input = unknown, Value = Input> extends Traits {
  kind: 'switch' | 'number' | 'size' | 'string';
  help: string;
  /** Reads the word of each time that the flag was given, so it also decides what a repeat means. */
  parse(words: string[], flag: string): Input;
  /** Refuses a value of the wrong type or out of range. */
  check(value: unknown, flag: string): Value;
}

export type Table = Record<string, Option>;

export interface Command<Options extends Table = Table> {
  /** Its words on the command line, such as `lerobot merge`. */
  name: string;
  /** False hides the command. */
  summary: string | false;
  /** `$0` stands for the program. */
  usage?: string;
  options: Options;
  examples: readonly (readonly [commandLine: string, purpose: string])[];
}

type Shape<T extends Table, Side extends 'parse' | 'check', Present, Absent> = {
  [Name in keyof T as T[Name] extends Absent ? never : T[Name] extends Present ? Name : never]: ReturnType<
    T[Name][Side]
  >;
} & {
  [Name in keyof T as T[Name] extends Absent | Present ? never : Name]?: ReturnType<T[Name][Side]>;
};
type IsPresent = { isRequired: true } | { default: NonNullable<unknown> };

/** A table's options as a caller passes them. */
export type Given<T extends Table> = Shape<T, 'parse', { isRequired: true }, { only: 'cli' }>;
/** The same once they are checked, with their defaults. */
export type Checked<T extends Table> = Shape<T, 'check', IsPresent, { only: 'cli' }>;
export type Settings<T extends Table> = Checked<{
  [Name in keyof T as T[Name] extends { isSetting: true } ? Name : never]: T[Name];
}>;
/** The checked flags that the library does not have. */
export type CliOnly<T extends Table> = Shape<
  { [Name in keyof T as T[Name] extends { only: 'cli' } ? Name : never]: T[Name] },
  'check',
  IsPresent,
  never
>;

export type OptionsOf<C extends Command> = Given<C['options']> & Control;
export type CheckedOf<C extends Command> = Checked<C['options']> & Control;

export const defineCommand = <Options extends Table>(command: Command<Options>): Command<Options> => command;

/** Puts options under a heading of the help. */
export const group = <T extends Table>(heading: string, table: T): T =>
  Object.fromEntries(Object.entries(table).map(([name, option]) => [name, { ...option, group: heading }])) as T;

export const flagOf = (name: string, option?: Option): string =>
  option?.flag ?? name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

/** What messages call an option: its flag, which its name in the library mirrors. */
export const labelOf = (name: string, option: Option): string =>
  option.isPositional || option.only === 'library' ? name : `--${flagOf(name, option)}`;

/** The options that every command has besides its own. */
export const COMMON = {
  cores: whole(1, 1024)('How many cores to use; on Slurm, in each task', { shownDefault: 'all that it may run on' }),
};

const CONTROL: readonly (keyof Control)[] = ['signal', 'onProgress', 'onNotice'];

/** The first step of every library function. It refuses unknown options and bad values, and fills in defaults. */
export function checkOptions<C extends Command>(command: C, given: OptionsOf<C>): CheckedOf<C> {
  const options = Object.entries<Option>({ ...command.options, ...COMMON }).filter(([, { only }]) => only !== 'cli');
  const known = [...options.map(([name]) => name), ...CONTROL];
  const values: Record<string, unknown> = given ?? {};
  for (const [name, value] of Object.entries(values)) {
    if (value === undefined || known.includes(name)) continue;
    const best = nearest(name, known);
    throw new RefusedError(`${command.name} has no option ${name}${best ? `; did you mean ${best}?` : ''}`);
  }
  const checked: Record<string, unknown> = Object.fromEntries(CONTROL.map((name) => [name, values[name]]));
  for (const [name, option] of options) {
    const label = labelOf(name, option);
    if (values[name] === undefined && option.isRequired) throw new RefusedError(`${command.name} needs ${label}`);
    const value = (values[name] === undefined ? undefined : option.check(values[name], label)) ?? option.default;
    if (value !== undefined) checked[name] = value;
  }
  return checked as CheckedOf<C>;
}

/** The checked options that shape the output. */
export function settingsOf<T extends Table>(table: T, checked: Checked<T>): Settings<T> {
  const isSetting = ([name, value]: [string, unknown]): boolean => value !== undefined && !!table[name]?.isSetting;
  return Object.fromEntries(Object.entries(checked).filter(isSetting)) as Settings<T>;
}
