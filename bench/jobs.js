// How planning and `status` grow with the size of a job. Each step runs in a process of its own, for its memory.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { formatTable } from '../dist/src/view/format.js';
import { benchFile, execute, peakMegabytes, scratchFolder, shardmill } from './harness.js';

async function timed(command, options) {
  const started = performance.now();
  const megabytes = await peakMegabytes(command, options);
  return { seconds: (performance.now() - started) / 1000, megabytes };
}

export default async function benchJobs() {
  const folder = scratchFolder();
  const results = [];
  for (const items of [100_000, 1_000_000]) {
    const job = join(folder, `${items}.job`);
    const step = (name) => [process.execPath, benchFile('large-plan.js'), name, job, String(items)];
    const plan = await timed(step('plan'));
    await execute(step('record'));
    const status = await timed([...shardmill, 'status', job], { accept: [1] });
    const shown = JSON.parse(await execute([...shardmill, 'status', job, '--json'], { accept: [1] }));
    assert.deepEqual([shown.items.total, shown.tasks.total, shown.tasks.done], [items, items / 100, items / 200]);
    results.push({ plan, status });
  }
  const rows = ['plan', 'status'].map((name) => {
    const [small, large] = results.map((result) => result[name]);
    return [
      name,
      `${small.seconds.toFixed(1)} s`,
      `${large.seconds.toFixed(1)} s`,
      (large.seconds / small.seconds).toFixed(1),
      `${large.megabytes} MB`,
    ];
  });
  console.log(
    `\nA job with 100 items a task, half of its tasks done\n${formatTable([['', '100,000 items', '1,000,000 items', 'ratio', 'peak memory'], ...rows])}`,
  );
}
