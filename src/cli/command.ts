// From a command's option table to its flags and its help, and from the flags to the library's options.
import type { Argv, Options } from 'yargs';
import { RefusedError } from '../io/errors.js';
import { refuseValue } from '../options/checks.js';
import { CLUSTER_HEADING } from '../options/groups.js';
import { toggle, whole } from '../options/kinds.js';
import {
  type CliOnly,
  type Command,
  COMMON,
  flagOf,
  type Given,
  labelOf,
  type Option,
  type Table,
} from '../options/table.js';
import { OPERANDS, OWN_WORDS, WANTS_HELP } from './arguments.js';
import type { GlobalFlags } from './session.js';

export type AddCommand = (cli: Argv<GlobalFlags>) => void;
type Parsed = GlobalFlags & Record<string, unknown> & { _: (string | number)[] };

export const GLOBAL = {
  ...COMMON,
  json: toggle('Print the final report as one JSON object', { only: 'cli' }),
  quiet: toggle('Print no progress and no messages, except for a failure', { only: 'cli', aliases: ['q'] }),
  verbose: toggle('Print more, and stack traces', { only: 'cli', aliases: ['v'] }),
  events: whole(3, 2 ** 31 - 1)('Write progress, notices and the report to this descriptor, as JSON Lines', {
    only: 'cli',
  }),
  helpAll: toggle('Show help, with the cluster flags', { only: 'cli' }),
};

/** The descriptor of --events, which is needed even if the other words cannot be parsed. */
export function eventsDescriptor(): number | undefined {
  const words = OWN_WORDS.flatMap((word, i) =>
    word === '--events' ? [OWN_WORDS[i + 1] ?? ''] : (/^--events=(.*)$/s.exec(word)?.slice(1) ?? []),
  );
  return words.length > 0 ? GLOBAL.events.check(GLOBAL.events.parse(words, '--events'), '--events') : undefined;
}

const isFolded = ({ group }: Option): boolean =>
  WANTS_HELP && !OWN_WORDS.includes('--help-all') && group?.startsWith(CLUSTER_HEADING) === true;

function declare(option: Option): Options {
  const { kind, help, aliases, isRequired, group } = option;
  const shownDefault = option.shownDefault ?? (kind === 'switch' ? undefined : (option.default as string | undefined));
  // Values are parsed as text, so that the table reads them and not yargs. The help names their real kind.
  const types = { switch: 'boolean', string: 'string', number: 'number', size: undefined } as const;
  return {
    type: WANTS_HELP || kind === 'switch' ? types[kind] : 'string',
    describe: help + (shownDefault === undefined ? '' : ` [${shownDefault}]`) + (kind === 'size' ? ' [size]' : ''),
    alias: aliases,
    requiresArg: kind !== 'switch',
    demandOption: isRequired,
    hidden: isFolded(option),
    group: group && !isFolded(option) ? `${group}:` : undefined,
  };
}

export function addFlags(cli: Argv, options: Table = GLOBAL): void {
  for (const [key, option] of Object.entries(options))
    if (!option.isPositional && option.only !== 'library') cli.option(flagOf(key, option), declare(option));
}

function build(cli: Argv<GlobalFlags>, { name, usage, options, examples }: Command): void {
  cli.usage(usage ?? `$0 ${name}`);
  addFlags(cli, options);
  for (const [commandLine, purpose] of examples) cli.example(`$0 ${commandLine}`, purpose);
  if (Object.values(options).some(isFolded))
    cli.epilogue('Cluster: --partition, --time-limit, --wait and more; see --help-all');
}

/** The word of each time that a flag was given. */
function wordsOf(name: string, option: Option, argv: Parsed): string[] {
  const flag = flagOf(name, option);
  const values = [argv[flag] ?? []].flat() as (string | boolean)[];
  if (option.kind === 'switch') {
    // yargs takes any value but `true` for false, which would turn `--deep=1` off.
    const spelling = new RegExp(`^--(?:no-)?(?:${[flag, name, ...(option.aliases ?? [])].join('|')})(?:=(.*))?$`, 's');
    const value = OWN_WORDS.map((word) => spelling.exec(word)).findLast(Boolean)?.[1];
    if (value !== undefined) return [value];
  }
  // `--no-NAME` gives false for any flag, and only a yes or no can mean that.
  if (option.kind !== 'switch' && name !== 'slurm' && values.includes(false))
    refuseValue(`--${flag}`, 'given with a value', `--no-${flag}`);
  return values.map(String);
}

function readPositionals(command: Command, name: string, option: Option, words: string[]): unknown {
  const takesList = Array.isArray(option.parse(['word'], name));
  if (!takesList && (words.length > 1 || (words.length === 0 && option.isRequired)))
    throw new RefusedError(`name one ${name} for ${command.name}; ${words.length} were given`);
  return takesList ? words : words[0];
}

function readArguments(command: Command, argv: Parsed): Record<'options' | 'flags', Record<string, unknown>> {
  const options: Record<string, unknown> = {};
  const flags: Record<string, unknown> = {};
  // They are not declared to yargs, which would lose a lone `-`.
  const positionals = [...argv._.slice(command.name.split(' ').length).map(String), ...OPERANDS];
  for (const [name, option] of Object.entries<Option>({ ...GLOBAL, ...command.options })) {
    if (option.isPositional) options[name] = readPositionals(command, name, option, positionals.splice(0));
    else if (option.only !== 'library') {
      const words = wordsOf(name, option, argv);
      const label = labelOf(name, option);
      const value = words.length > 0 ? option.parse(words, label) : undefined;
      if (option.only !== 'cli') options[name] = value;
      else flags[name] = value === undefined ? option.default : option.check(value, label);
    }
  }
  if (positionals.length > 0)
    throw new RefusedError(`${command.name} takes only flags, and "${positionals[0]}" belongs to none`);
  return { options, flags };
}

/** `run` gets the options for the library function, which checks them, and the flags that only the command line has. */
export function cliCommand<C extends Command>(
  command: C,
  run: (options: Given<C['options']>, flags: CliOnly<C['options']> & GlobalFlags) => Promise<void>,
): AddCommand {
  return (cli) =>
    void cli.command(
      command.name.split(' ').at(-1)!,
      command.summary as string,
      (own) => build(own, command),
      (argv) => {
        const { options, flags } = readArguments(command, argv);
        return run(options as Given<C['options']>, flags as CliOnly<C['options']>);
      },
    );
}
