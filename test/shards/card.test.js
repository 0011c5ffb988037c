// The dataset card: whose it is, and when it goes. card.full.js loads cards with `datasets`.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { cat, index, writeSamples } from '../../dist/src/index.js';
import { newFolder, SEEDED } from '../helpers/run.js';

const samplesOf = (values) => values.map((value, i) => ({ key: `k${i}`, fields: { json: JSON.stringify(value) } }));

async function project() {
  const root = newFolder();
  const at = (name) => join(root, name);
  await writeSamples(samplesOf([{ a: null }, { a: 1 }, { late: 'x' }]), { output: at('in.tar') });
  const notices = [];
  const settings = { output: at('out/%d.tar'), maxCount: 1, fsync: false, onNotice: (text) => notices.push(text) };
  const run = (options) => cat({ inputs: [at('in.tar')], index: true, ...settings, ...options });
  return { at, run, notices, card: () => fs.readFileSync(at('out/README.md'), 'utf8') };
}

test('a rerun that keeps shards, tasks, and the index command give the same card', async () => {
  const { at, run, card } = await project();
  assert.doesNotMatch(JSON.stringify(await run()), /features/);
  const first = card();
  assert.match(first, /name: "late"/);
  for (const again of [run, () => index({ inputs: [at('out')] }), () => run({ task: '0/1', overwrite: true })]) {
    fs.rmSync(at('out/README.md'));
    assert.ok((await again()).ok);
    assert.equal(card(), first);
  }
});

test("a stale card goes, and a user's or an edited one stays", async () => {
  const { at, run, notices, card } = await project();
  await run();
  const ours = card();
  await run({ index: false, maxCount: 2, overwrite: true });
  assert.ok(!fs.existsSync(at('out/README.md')));
  for (const text of ['# Mine\n', ours.replace('---\n', '---\nlicense: mit\n'), `${ours}More.\n`]) {
    fs.writeFileSync(at('out/README.md'), text);
    notices.length = 0;
    assert.ok((await run({ overwrite: true })).ok);
    assert.match(notices.join(), /README\.md is yours/);
    await run({ index: false, maxCount: 2, overwrite: true });
    assert.equal(card(), text);
  }
});

test('the types depend on neither the order of the samples nor their shards', async () => {
  const { Features } = await import('../../dist/src/tar/inspect/features.js');
  const { batchSamples } = await import('../../dist/src/tar/batch/samples.js');
  const gather = async (parts) => {
    const all = new Features();
    for (const values of parts) {
      const part = new Features();
      for await (const { bytes, ends } of batchSamples(samplesOf(values), { files: 0 }))
        part.addSamples(bytes, 0, ends.at(-1));
      all.addStored(part.store());
    }
    return all.list();
  };
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 1, -1, 0.25, 'x'),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom('a', 'struct', '__proto__'), tie('value')),
    ),
  }));
  const holds = async (values) =>
    assert.deepEqual(await gather(values.toReversed().map((one) => [one])), await gather([values]));
  await fc.assert(fc.asyncProperty(fc.array(value, { maxLength: 3 }), holds), { ...SEEDED, numRuns: 100 });
  assert.deepEqual(await gather([Array.from({ length: 600 }, (_, i) => ({ [i]: 1 }))]), [['json', 'json']]);
});
