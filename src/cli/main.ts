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
import { reportError } from './session.js';
import { addVerify } from './verify.js';

// Its single-file build loads in a third of the time of its ES modules.
const yargs = createRequire(import.meta.url)('yargs/yargs') as typeof Yargs;
const args = spellOutClusterFlags(process.argv.slice(2));
const { version } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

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
  .fail((message, error) => {
    throw message ? new RefusedError(`${message}\nSee "shardmill ${args[0] ?? ''} --help".`) : error;
  })
  .command('$0', false, {}, ({ _: [word] }) => {
    throw new RefusedError(
      `${word === undefined ? 'name a command' : `there is no command "${word}"`}; see "shardmill --help"`,
    );
  });

for (const addCommand of [
  addFrames,
  addCat,
  addPack,
  addLs,
  addIndex,
  addVerify,
  addLerobot,
  addFanout,
  addAudit,
  addJobCommands,
  addBench,
  addDoctor,
])
  addCommand(cli);

try {
  await cli.parseAsync();
} catch (error) {
  reportError(error, { json: args.includes('--json'), verbose: args.includes('--verbose') });
}
