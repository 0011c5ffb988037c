// Each command imports its library function only when it runs, so that starting stays quick.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { Argv, default as Yargs } from 'yargs';
import { RefusedError } from '../io/errors.js';
import { addAudit } from './audit.js';
import { addBench } from './bench.js';
import { addCat } from './cat.js';
import { addClips } from './clips.js';
import { spellOutClusterFlags } from './cluster-flags.js';
import { addDoctor } from './doctor.js';
import { addFanout } from './fanout.js';
import { globalFlags } from './flags.js';
import { addFrames } from './frames.js';
import { findHelpRequest, rewriteHelp } from './help.js';
import { addIndex } from './index-shards.js';
import { addJobCommands } from './jobs.js';
import { addLerobot } from './lerobot.js';
import { addLs } from './ls.js';
import { addPack } from './pack.js';
import { addPreview } from './preview.js';
import { reportError } from './session.js';
import { explainUnknownFlags, suggestCommand } from './suggest.js';
import { addVerify } from './verify.js';

// Its single-file build loads in a third of the time of its ES modules.
const yargs = createRequire(import.meta.url)('yargs/yargs') as typeof Yargs;
const args = spellOutClusterFlags(process.argv.slice(2));
const help = findHelpRequest(args);
const { version } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

const COMMANDS = [
  addFrames,
  addClips,
  addCat,
  addPack,
  addLs,
  addIndex,
  addVerify,
  addPreview,
  addLerobot,
  addFanout,
  addAudit,
  addJobCommands,
  addBench,
  addDoctor,
];
/** Completion does not offer these. */
const HIDDEN_COMMANDS = ['task'];

const NO_COMMAND = 'name a command; see "shardmill --help"';

/** The command line does not fit the commands and their flags. */
class UsageError extends Error {}

function newParser(words = args): Argv {
  const cli = yargs(words)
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
    .options(globalFlags)
    .strictOptions()
    .example('$0 frames videos -o frames', 'Every 4th frame of each video')
    .example("$0 cat in -s all -o 'train-%06d.tar' --max-size 1G", 'Shuffled shards')
    .example('source <($0 completion)', 'Completion for bash or zsh')
    .completion('completion', 'Print a shell completion script')
    // This check is not global, so it runs only if no command matched.
    .check(() => help !== undefined || NO_COMMAND, false)
    .fail((message, error) => {
      throw message ? new UsageError(message) : error;
    });
  for (const addCommand of COMMANDS) addCommand(cli);
  return cli;
}

async function explainUsage(message: string, { parsed }: Argv): Promise<string> {
  const { argv, aliases = {}, newAliases = {} } = parsed || {};
  const [first, second] = argv?._.map(String) ?? [];
  const offered = await newParser().getCompletion(['']); // for zsh, each has a description after a colon
  const commands = [...offered.map((line) => line.split(':')[0]), ...HIDDEN_COMMANDS];
  const isCommand = commands.includes(first);
  // `newAliases` are the spellings that the parser made up, for declared and for unknown flags.
  const unknown = explainUnknownFlags(
    args,
    Object.keys(aliases).filter((name) => !newAliases[name]),
  );
  if (!isCommand && first !== undefined && (first === args[0] || unknown.length === 0))
    return suggestCommand(first, commands);
  if (message === NO_COMMAND) return message;
  const command = !isCommand ? [] : first === 'lerobot' && second ? [first, second] : [first];
  return `${unknown.join('\n') || message}\nSee "${['shardmill', ...command].join(' ')} --help".`;
}

const cli = newParser(help?.args);
try {
  if (help) {
    process.stdout.on('error', () => undefined); // a pager may have quit
    process.stdout.write(`${rewriteHelp(await cli.getHelp(), help.showsAll)}\n`);
  } else await cli.parseAsync();
} catch (error) {
  const reported = error instanceof UsageError ? new RefusedError(await explainUsage(error.message, cli)) : error;
  reportError(reported, { json: args.includes('--json'), verbose: args.includes('--verbose') });
}
