import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { takeClaim } from '../../dist/src/job/store/claim.js';
import { readRecords, writeJournal } from '../../dist/src/job/store/journal.js';
import { splitByCost } from '../../dist/src/job/store/split.js';
import { newFolder, SEEDED, writeScript } from '../helpers/run.js';

test('a split has every item once, no needlessly empty task, and sums within one item of each other', () => {
  const property = fc.property(
    fc.array(fc.nat(1000), { maxLength: 200 }),
    fc.integer({ min: 1, max: 30 }),
    (costs, tasks) => {
      const shares = splitByCost(costs, tasks);
      assert.deepEqual(
        shares.flat().sort((a, b) => a - b),
        [...costs.keys()],
      );
      assert.equal(shares.filter((share) => share.length > 0).length, Math.min(tasks, costs.length));
      const sums = shares.map((share) => share.reduce((sum, index) => sum + costs[index], 0));
      assert.ok(Math.max(...sums) - Math.min(...sums) <= Math.max(0, ...costs));
    },
  );
  fc.assert(property, SEEDED);
});

test('a journal cut at any byte keeps its whole records, and takes new ones', () => {
  const path = join(newFolder(), 'journal');
  const property = fc.property(fc.array(fc.string({ unit: 'binary' }), { minLength: 1 }), fc.nat(), (ids, cut) => {
    const records = ids.map((id) => ({ id, state: 'done', version: '1@2', at: 3, result: { id } }));
    writeFileSync(path, '');
    writeJournal(path, records);
    const bytes = readFileSync(path);
    const length = cut % bytes.length;
    writeFileSync(path, bytes.subarray(0, length));
    writeJournal(path, [records[0]]);
    const whole = bytes.subarray(0, length + 1).filter((byte) => byte === 10).length;
    assert.deepEqual(readRecords(path), [...records.slice(0, whole), records[0]]);
  });
  fc.assert(property, { ...SEEDED, numRuns: 100 });
});

test('of many who claim at once, one wins', async () => {
  const folder = newFolder();
  const claims = await Promise.all(Array.from({ length: 8 }, () => takeClaim(folder, 'x')));
  const winners = claims.filter((claim) => claim.release);
  assert.equal(winners.length, 1);
  winners[0].release();
  assert.ok((await takeClaim(folder, 'x')).release);
});

test('a claim from another host holds until its heartbeat stops', async () => {
  const folder = newFolder();
  mkdirSync(join(folder, 'claims'));
  writeFileSync(join(folder, 'claims/x.1.json'), JSON.stringify({ host: 'elsewhere', pid: 5 }));
  assert.equal((await takeClaim(folder, 'x')).rival.host, 'elsewhere');
  utimesSync(join(folder, 'claims/x.1.json'), new Date(0), new Date(0));
  assert.ok((await takeClaim(folder, 'x')).release);
});

test('an owner whose claim was taken over learns of it', async () => {
  const folder = newFolder();
  const first = await takeClaim(folder, 'x');
  first.assertClaim();
  const path = join(folder, `claims/x.${first.id}.json`);
  writeFileSync(path, JSON.stringify({ host: 'elsewhere', pid: 5 }));
  utimesSync(path, new Date(0), new Date(0));
  (await takeClaim(folder, 'x')).assertClaim();
  assert.throws(() => first.assertClaim(), /taken over/);
});

test('a claim that cannot be read is not taken for none', async () => {
  const folder = newFolder();
  mkdirSync(join(folder, 'claims/x.1.json'), { recursive: true });
  await assert.rejects(takeClaim(folder, 'x'), /cannot tell whether another run is at work/);
});

test('the silent claim of a suspended or stopped Slurm job holds', async (context) => {
  const bin = newFolder();
  const { PATH } = process.env;
  process.env.PATH = `${bin}:${PATH}`;
  context.after(() => (process.env.PATH = PATH));
  for (const [id, state] of ['SUSPENDED', 'STOPPED', 'RUNNING', 'PENDING'].entries()) {
    const folder = newFolder();
    mkdirSync(join(folder, 'claims'));
    writeFileSync(join(folder, 'claims/x.1.json'), JSON.stringify({ host: 'elsewhere', pid: 5, slurmJob: `${id}` }));
    utimesSync(join(folder, 'claims/x.1.json'), new Date(0), new Date(0));
    writeScript(join(bin, 'squeue'), `printf '${id}\\t${id}\\tN/A\\t${state}\\tx\\t/job.sh\\n'`);
    assert.equal('rival' in (await takeClaim(folder, 'x')), id < 2, state);
  }
});
