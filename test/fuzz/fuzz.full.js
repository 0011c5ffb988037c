// No input may crash a parser, hang it or make it allocate without bound. FUZZ_SCALE and FUZZ_SEED make a longer run.
import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { root } from '../../scripts/system.js';
import { needsAddon } from '../helpers/clips.js';
import { CAPPED, list, needs, needsAll, needsProgram, needsPython, newFolder } from '../helpers/run.js';
import { SEEDS } from './seeds.js';

const SCALE = Number(process.env.FUZZ_SCALE ?? 0.25);
/** These cost more to start than to fuzz, so below a scale of 1 the pass of fuzz.test.js has to do. */
const SMALL = ['packed', 'hashes', 'classes', 'splits', 'plan'];

async function fuzz([program, ...args], env) {
  const { stdout } = await promisify(execFile)(program, args.map(String), {
    env: { ...process.env, ...env },
    // This ends a run that waits for ever. One that spins is ended by its cap on CPU time.
    timeout: Math.max(1, SCALE) * 600_000,
  });
  // A run that refuses everything, or nothing, has left one of the two paths untried.
  for (const [outcome, count] of Object.entries(JSON.parse(stdout))) assert.ok(count > 10, outcome);
}

for (const [parser, [rounds, makeSeeds, need = {}]] of Object.entries(SEEDS)) {
  if (SCALE < 1 && SMALL.includes(parser)) continue;
  test(`${parser} survives changed input`, needsAll(need, needsPython, needsProgram('prlimit')), async () => {
    await fuzz([
      ...CAPPED,
      process.execPath,
      join(root, 'test/fuzz/run-parser.js'),
      parser,
      SCALE * rounds,
      ...(await makeSeeds()),
    ]);
  });
}

const sanitizer = needsProgram('gcc').skip
  ? ''
  : execFileSync('gcc', ['-print-file-name=libasan.so'], { encoding: 'utf8' }).trim();

test(
  'the addon stays inside its buffers, under AddressSanitizer',
  needsAll(needsAddon, needs("gcc's sanitizers", sanitizer.startsWith('/'))),
  async () => {
    const folder = newFolder();
    const CFLAGS = '-g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all';
    execFileSync(process.execPath, [join(root, 'native/build.js'), '--into', folder], {
      env: { ...process.env, CC: 'gcc', CFLAGS },
    });
    await fuzz([process.execPath, join(root, 'test/fuzz/addon.js'), join(folder, list(folder)[0]), SCALE * 4000], {
      LD_PRELOAD: sanitizer,
      ASAN_OPTIONS: 'detect_leaks=0',
    });
  },
);
