import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { cat, status } from '../../dist/src/index.js';
import { range } from '../helpers/clips.js';
import { hashTree, newFolder, SEEDED } from '../helpers/run.js';
import { tarOf, writeShards } from '../helpers/tars.js';

/** Runs `cat` whole and in tasks, with `numRuns` seeded choices of stages and limits, and compares the bytes. */
export async function compareCatInTasks({ numRuns }) {
  const folder = newFolder();
  await writeShards(folder, { a: 120, b: 1, c: 77 }, (i) => (i * 7919) % 30_000);
  fs.writeFileSync(
    join(folder, 'd.tar'),
    await tarOf([
      ['a0007.more', 'x'],
      [`${'n'.repeat(120)}.txt`, 'a0001'],
      ['z.big', Buffer.alloc(9 << 20)],
    ]),
  );
  const stages = fc.constantFrom(
    {},
    { shuffle: 'all', seed: 9 },
    { sort: true },
    { join: true, shuffle: 'all', seed: 1 },
    { unique: 'content', fields: ['txt'] },
    { fields: ['bin', 'big'] },
  );
  const limits = fc.constantFrom({ maxCount: 31 }, { maxSize: 200_000, index: true }, { shards: 7 }, {});
  const property = fc.asyncProperty(
    stages,
    limits,
    fc.constantFrom({}, { skip: 130 }, { skip: 3, count: 100 }),
    fc.integer({ min: 1, max: 4 }),
    async (chosen, split, part, tasks) => {
      const local = join(newFolder(), 'o');
      const shared = join(newFolder(), 'o');
      const options = (output) => ({
        inputs: [folder],
        output: join(output, '%d.tar'),
        logsDir: `${output}.logs`,
        rekey: true,
        ...chosen,
        ...split,
        ...part,
      });
      const expected = await cat(options(local));
      let report;
      for (const index of range(0, tasks))
        report = await cat({ ...options(shared), task: `${index}/${tasks}`, memory: 1 << 20 });
      assert.deepEqual(
        [report.failures, report.samples, report.duplicates],
        [[], expected.samples, expected.duplicates],
      );
      assert.deepEqual(hashTree(shared), hashTree(local));
      assert.ok((await status({ job: report.jobDir })).ok);
    },
  );
  await fc.assert(property, { ...SEEDED, numRuns });
}
