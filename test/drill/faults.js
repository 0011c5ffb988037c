// The faults. Each gets a trial, runs its command under the fault, and gives the results. It then undoes the fault.
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { descendantsOf } from '../../dist/src/io/process/usage.js';
import { POWER_CUTS } from './power-cut.js';
import { RERUN_FAULTS } from './rerun-faults.js';

const mount = (...args) => execFileSync('mount', args, { stdio: 'pipe' });

function commandOf(pid) {
  try {
    return fs.readFileSync(`/proc/${pid}/cmdline`, 'latin1');
  } catch {
    return '';
  }
}

/** Runs the command, and calls `action` at a random moment of its life. */
async function during(trial, action) {
  const { child, result } = trial.start();
  await Promise.race([sleep(trial.moment()), result]);
  await action(child, result);
  return [await result];
}

const signalled = (signal) => (trial) => during(trial, (child) => child.kill(signal));

/** `out/` is a file system of its own for the length of the trial. */
async function mounted(trial, options) {
  const out = join(trial.cwd, 'out');
  mount('-t', 'tmpfs', '-o', options, 'drill', out);
  trial.onEnd(() => execFileSync('umount', [out]));
  const result = await trial.start().result;
  mount('-o', 'remount,rw,size=200m', out);
  return [result];
}

const disturbed = (change) => async (trial) => {
  const path = join(trial.cwd, trial.pick(trial.scenario.inputs));
  const bytes = fs.readFileSync(path);
  const { atime, mtime, mode } = fs.statSync(path);
  const results = await during(trial, () => change(path, trial.draw(bytes.length)));
  fs.writeFileSync(path, bytes, { mode });
  // Half of the time the file gets its old times back too, so that it looks untouched.
  if (trial.draw(2)) fs.utimesSync(path, atime, mtime);
  return results;
};

/** Only faults whose cause may be a timeout get a short one. Under the others, a busy machine would trip it. */
const timeoutOf = (seconds) => ({ SHARDMILL_HTTP_TIMEOUT: String(seconds) });

const served = (misbehave, env) => async (trial) => {
  let left = trial.pick([1, 2, 3, Infinity]);
  trial.serve((request, response, bytes) => left-- > 0 && (misbehave(request, response, bytes, trial.draw), true));
  const result = await trial.start({ env }).result;
  trial.serve(() => false);
  return [result];
};

/** From a random request on, a few or all of them go wrong. `hook` names the relay's hook: `before` or `after`. */
const relayed = (hook, misbehave, env) => async (trial) => {
  const { relay } = trial.lane;
  let sound = trial.draw(12);
  let left = trial.pick([1, 2, 5, Infinity]);
  relay[hook] = (message, response) => sound-- <= 0 && left-- > 0 && (misbehave(message, response, trial.draw), true);
  const result = await trial.start({ env }).result;
  relay[hook] = undefined;
  return [result];
};

/** `needs` is what the scenario must have, unless `fits` decides. `cause` is what a run that fails must say. */
export const FAULTS = {
  ...RERUN_FAULTS,
  ...POWER_CUTS,
  SIGKILL: { run: signalled('SIGKILL') },
  SIGTERM: { run: signalled('SIGTERM'), cause: /stopped by SIGTERM/ },
  'a killed child': {
    needs: 'children',
    cause: /killed|status 137/i,
    run: (trial) =>
      during(trial, async (child) => {
        for (; child.exitCode === null; await sleep(3)) {
          const victim = trial.pick(
            descendantsOf(child.pid).filter((pid) =>
              /^(\S*ffmpeg|.*workers\/frames\.js|cat|\/bin\/sh\0\.\/worker)\0/.test(commandOf(pid)),
            ),
          );
          if (victim === undefined) continue;
          try {
            return process.kill(victim, 'SIGKILL');
          } catch {
            // It ended first.
          }
        }
      }),
  },
  'a killed thread': {
    needs: 'threads',
    cause: /thread/,
    async run(trial) {
      const env = {
        NODE_OPTIONS: `--require "${new URL('end-thread.cjs', import.meta.url).pathname}"`,
        DRILL_END_THREADS_AT: String(Date.now() + trial.moment()),
      };
      return [await trial.start({ env }).result];
    },
  },
  'a full disk': {
    needs: 'mounts',
    cause: /no space left|of temporary space/i,
    run: (trial) => mounted(trial, `size=${4096 + trial.draw(Math.ceil(1.3 * trial.clean.bytesOnDisk))}`),
  },
  'a read-only output': {
    needs: 'mounts',
    cause: /read-only|cannot write|can be written/i,
    run: (trial) => mounted(trial, 'ro'),
  },
  'an input that vanishes': {
    needs: 'inputs',
    changesInput: true,
    cause: /no such|not exist|missing|not found|cannot open|changed/i,
    run: disturbed((path) => fs.rmSync(path)),
  },
  'an input that changes': {
    needs: 'inputs',
    changesInput: true,
    cause: /\S: \S/,
    run: disturbed((path, length) => fs.truncateSync(path, length)),
  },
  'few file descriptors': {
    cause: /too many open files|may be open/i,
    run: async (trial) => [await trial.start({ prefix: ['prlimit', `--nofile=${24 + trial.draw(40)}`] }).result],
  },
  'two runs at once': {
    cause: /being run by|another run|changed the plan/,
    run: async (trial) =>
      Promise.all([trial.start().result, sleep(trial.draw(2) * trial.moment()).then(() => trial.start().result)]),
  },
  'a closed pipe': {
    needs: 'stdout',
    async run(trial) {
      const { child, result } = trial.start();
      let left = trial.draw(trial.clean.stdout.length);
      child.stdout.on('data', (chunk) => (left -= chunk.length) <= 0 && child.stdout.destroy());
      return [Object.assign(await result, { wasCut: true })];
    },
  },
  'a server that stalls': {
    needs: 'http',
    cause: /no data for/,
    run: served(
      (_, response, bytes, draw) => draw(2) && response.write(bytes.subarray(0, draw(bytes.length))),
      timeoutOf(0.3),
    ),
  },
  'a server that cuts': {
    needs: 'http',
    cause: /closed|reset|terminated/,
    run: served((request, response, bytes, draw) =>
      response.write(bytes.subarray(0, draw(bytes.length)), () => request.socket.destroy()),
    ),
  },
  'a bucket that goes away': {
    needs: 'bucket',
    cause: /closed|reset|no data for|broken pipe/,
    run: relayed('before', (_, response, draw) => draw(3) && response.destroy(), timeoutOf(1)),
  },
  'a bucket that refuses': {
    needs: 'bucket',
    cause: /answered (403|503)/,
    run: relayed('before', (_, response, draw) => response.writeHead(draw(3) ? 503 : 403).end()),
  },
  'a bucket whose answers are lost': {
    needs: 'bucket',
    cause: /closed|reset|no data for/,
    run: relayed(
      'after',
      (reply, response, draw) =>
        reply
          .once('data', (chunk) => response.write(chunk.subarray(0, draw(chunk.length)), () => response.destroy()))
          .once('end', () => response.destroy()),
      timeoutOf(1),
    ),
  },
  'a server that refuses': {
    needs: 'http',
    cause: /answered (403|503)/,
    run: served((_, response, __, draw) => response.writeHead(draw(3) ? 403 : 503, { 'content-length': 0 }).end()),
  },
};
