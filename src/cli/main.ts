// Only the command that is named is loaded, and it imports its library function when it runs, so that starting is quick.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { Argv, default as Yargs } from 'yargs';
import { RefusedError } from '../io/errors.js';
import { OWN_WORDS, WANTS_HELP, WORDS } from './arguments.js';
import { type AddCommand, addFlags, eventsDescriptor } from './command.js';
import { openEvents, reportError } from './session.js';

// Its single-file build loads in a third of the time of its ES modules.
const yargs = createRequire(import.meta.url)('yargs/yargs') as typeof Yargs;
const { version } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

const COMMANDS: Record<string, () => Promise<AddCommand>> = {
  frames: async () => (await import('./frames.js')).addFrames,
  clips: async () => (await import('./clips.js')).addClips,
  probe: async () => (await import('./probe.js')).addProbe,
  shots: async () => (await import('./shots.js')).addShots,
  cat: async () => (await import('./cat.js')).addCat,
  pack: async () => (await import('./pack.js')).addPack,
  ls: async () => (await import('./ls.js')).addLs,
  index: async () => (await import('./index-shards.js')).addIndex,
  verify: async () => (await import('./verify.js')).addVerify,
  preview: async () => (await import('./preview.js')).addPreview,
  lerobot: async () => (await import('./lerobot.js')).addLerobot,
  fanout: async () => (await import('./fanout.js')).addFanout,
  audit: async () => (await import('./audit.js')).addAudit,
  status: async () => (await import('./jobs.js')).addStatus,
  retry: async () => (await import('./jobs.js')).addRetry,
  cancel: async () => (await import('./jobs.js')).addCancel,
  task: async () => (await import('./jobs.js')).addTask,
  bench: async () => (await import('./bench.js')).addBench,
  doctor: async () => (await import('./doctor.js')).addDoctor,
};

const NO_COMMAND = 'name a command; see "shardmill --help"';

/** The command line does not fit the commands and their flags. */
class UsageError extends Error {}

interface Internals {
  getInternalMethods(): { getUsageInstance(): { cacheHelpMessage(): void } };
}

async function newParser(): Promise<Argv> {
  const cli = yargs(WORDS)
    .scriptName('shardmill')
    .usage('$0 COMMAND [options]\n\nPrepares training data. Exit 0 means that everything is there.')
    .locale('en')
    .version(version)
    .alias('help', 'h')
    .wrap(Math.min(110, process.stdout.columns || 110))
    // Users' words stay text: `1.10` is a name, not a number.
    .parserConfiguration({
      'parse-numbers': false,
      'parse-positional-numbers': false,
      'dot-notation': false,
      'greedy-arrays': false,
    })
    .strictOptions()
    .example('$0 frames videos -o frames', 'Every 4th frame of each video')
    .example("$0 cat in -s all -o 'train-%06d.tar' --max-size 1G", 'Shuffled shards')
    .example('source <($0 completion)', 'Completion for bash or zsh')
    .completion('completion', 'Print a shell completion script')
    // This check is not global, so it runs only if no command matched.
    .check(() => WANTS_HELP || NO_COMMAND, false)
    .fail((message, error) => {
      throw message ? new UsageError(message) : error;
    });
  // yargs would lay out a command's help on every run, in case the command failed. We never print it then.
  (cli as unknown as Internals).getInternalMethods().getUsageInstance().cacheHelpMessage = (): void => undefined;
  addFlags(cli);
  const loaders = Object.hasOwn(COMMANDS, WORDS[0]) ? [COMMANDS[WORDS[0]]] : Object.values(COMMANDS);
  for (const addCommand of await Promise.all(loaders.map((load) => load()))) addCommand(cli);
  return cli;
}

async function explainUsage(message: string, { parsed }: Argv): Promise<string> {
  const { explainUnknownFlags, suggestCommand } = await import('./suggest.js');
  const { argv, aliases = {}, newAliases = {} } = parsed || {};
  const [first, second] = argv?._.map(String) ?? [];
  const commands = [...Object.keys(COMMANDS), 'completion'];
  const isCommand = commands.includes(first);
  // `newAliases` are the spellings that the parser made up, for declared and for unknown flags.
  const unknown = explainUnknownFlags(
    OWN_WORDS,
    Object.keys(aliases).filter((name) => !newAliases[name]),
  );
  if (!isCommand && first !== undefined && (first === WORDS[0] || unknown.length === 0))
    return suggestCommand(first, commands);
  if (message === NO_COMMAND) return message;
  const command = !isCommand ? [] : first === 'lerobot' && second ? [first, second] : [first];
  return `${unknown.join('\n') || message}\nSee "${['shardmill', ...command].join(' ')} --help".`;
}

const cli = await newParser();
try {
  if (WANTS_HELP) {
    process.stdout.on('error', () => undefined); // a pager may have quit
    process.stdout.write(`${await cli.getHelp()}\n`);
  } else {
    const fd = eventsDescriptor();
    if (fd !== undefined) await openEvents(fd);
    await cli.parseAsync();
  }
} catch (error) {
  const reported = error instanceof UsageError ? new RefusedError(await explainUsage(error.message, cli)) : error;
  const has = (...flags: string[]): boolean => flags.some((flag) => OWN_WORDS.includes(flag));
  await reportError(reported, { json: has('--json'), verbose: has('--verbose'), quiet: has('--quiet', '-q') });
}
