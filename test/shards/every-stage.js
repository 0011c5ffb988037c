import assert from 'node:assert/strict';
import { join } from 'node:path';
import fc from 'fast-check';
import { cat } from '../../dist/src/index.js';
import { list, newFolder, SEEDED, sha256 } from '../helpers/run.js';
import { membersIn, writeShards } from '../helpers/tars.js';

const MiB = 1 << 20;

/** Runs random stages and limits over random shards, and checks that every sample comes out once and unchanged. */
export async function checkEveryStage(numRuns) {
  const stage = fc.oneof(
    fc.record({ workers: fc.integer({ min: 1, max: 4 }), shuffle: fc.constantFrom(0, 1, 7, 1000), seed: fc.nat() }),
    fc.record({ shuffle: fc.constant('all'), seed: fc.nat(), unique: fc.constantFrom(undefined, 'key', 'content') }),
    fc.constantFrom(
      { sort: true },
      { join: true },
      { unique: 'key' },
      { unique: 'content', sort: true },
      { weights: [3, 1, 0.5] },
      { fields: ['txt', 'bin'] },
    ),
  );
  const split = fc.constantFrom({}, { maxCount: 7 }, { maxSize: 300_000 }, { shards: 4 });
  const property = fc.asyncProperty(
    fc.tuple(fc.integer({ min: 1, max: 60 }), fc.nat(60), fc.nat(3)),
    fc.nat(90_000),
    stage,
    split,
    async ([a, b, c], size, stages, limits) => {
      const [folder, out] = [newFolder(), newFolder()];
      await writeShards(folder, { a, b, c }, (i) => (i === 5 ? 14 * size : (i * 7919) % (size + 1)));
      const inputs = list(folder).map((name) => join(folder, name));
      const report = await cat({
        inputs,
        output: join(out, '%03d.tar'),
        source: false,
        memory: MiB,
        ...stages,
        ...limits,
      });
      const digest = async (paths) =>
        (await Promise.all(paths.map(membersIn))).flat().map(([name, data]) => `${name} ${sha256(data)}`);
      const found = await digest(report.shards.map(({ name }) => name));
      assert.deepEqual(found.toSorted(), (await digest(inputs)).sort());
      assert.ok(
        found.every((text, i) => i % 2 === 0 || text.slice(0, 5) === found[i - 1].slice(0, 5)),
        'members stay together',
      );
      assert.equal(report.samples, a + b + c);
      assert.ok(report.shards.every(({ samples }) => samples > 0));
    },
  );
  await fc.assert(property, { ...SEEDED, numRuns });
}
