// Each command imports its library function only when it runs, so that starting stays quick.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type Yargs from 'yargs';
import { RefusedError } from '../io/errors.js';
import { addAudit } from './audit.js';
import { addBench } from './bench.js';
import { addCat } from './cat.js';
import { spellOutClusterFlags } from './cluster-flags.js';
import { addDoctor } from './doctor.js';
import { addFanout } from './fanout.js';
import { globalFlags } from './flags.js';
import { addFrames } from './frames.js';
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
const { version } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

/** What yargs knows of the command that it is parsing. Its types leave these out. */
const inside = (): {
  getOptions(): { key: object };
  getInternalMethods(): { getContext(): { commands: string[] }; getCommandInstance(): { getCommands(): string[] } };
} => cli as never;

const cli = yargs(args)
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
  .fail((message, error) => {
    if (!message) throw error;
    const command = inside().getInternalMethods().getContext().commands;
    if (command.length === 0 && /^\w/.test(args[0] ?? '')) throw new RefusedError(suggestCommand(args[0], commands));
    const unknown = explainUnknownFlags(args, Object.keys(inside().getOptions().key));
    throw new RefusedError(`${unknown.join('\n') || message}\nSee "${['shardmill', ...command].join(' ')} --help".`);
  });

for (const addCommand of [
  addFrames,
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
])
  addCommand(cli);

const commands = inside().getInternalMethods().getCommandInstance().getCommands();

try {
  const {
    _: [word],
  } = await cli.parseAsync();
  if (word === undefined) throw new RefusedError('name a command; see "shardmill --help"');
  if (!commands.includes(String(word))) throw new RefusedError(suggestCommand(String(word), commands));
} catch (error) {
  reportError(error, { json: args.includes('--json'), verbose: args.includes('--verbose') });
}
