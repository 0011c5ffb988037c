// A short seeded pass over each parser. fuzz.full.js makes a longer one, under a cap on memory and CPU time.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsAll, needsPython } from '../helpers/run.js';
import { fuzzParser } from './parsers.js';
import { SEEDS } from './seeds.js';

for (const [parser, [rounds, makeSeeds, need = {}]] of Object.entries(SEEDS)) {
  test(`${parser} survives a few changed inputs`, needsAll(need, needsPython), async () => {
    const { accepted, refused } = await fuzzParser(parser, Math.max(60, rounds / 40), await makeSeeds());
    assert.ok(accepted > 0 && refused > 0, `${accepted} accepted, ${refused} refused`);
  });
}
