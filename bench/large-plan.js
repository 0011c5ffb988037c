// node large-plan.js plan|record FOLDER ITEMS: plans a frames job of made-up videos, or records half of it as done.
import { writeFileSync } from 'node:fs';
import { frameFoldersKind } from '../dist/src/extract/outputs/folders.js';
import { paths } from '../dist/src/job/store/folder.js';
import { openJob } from '../dist/src/job/store/open.js';
import { readItems } from '../dist/src/job/store/plan.js';
import { prepareJob } from '../dist/src/job/run/prepare.js';

const [step, folder, count] = process.argv.slice(2);
if (step === 'plan') {
  const video = (_, i) => ({
    id: `sav_${i}`,
    source: `/data/sav/sav_${i % 56}/sav_${i}.mp4`,
    version: `${i}@1700000000000`,
    cost: (i * 7919) % 9_000_000,
    data: { kind: 'file' },
  });
  const spec = {
    output: `${folder}.out`,
    settings: {},
    phases: [Array.from({ length: Number(count) }, video)],
  };
  await prepareJob({
    folder,
    spec,
    kind: frameFoldersKind,
    tasks: count / 100,
    existing: 'refuse',
    run: { tuning: {}, cache: {} },
  });
} else {
  const job = openJob(folder);
  const result = {
    width: 1280,
    height: 720,
    frames: Array.from({ length: 84 }, (_, i) => 4 * i),
    timestamps: Array.from({ length: 84 }, (_, i) => Number((i / 6).toFixed(6))),
  };
  for (let rank = 0; rank < job.plan.worldSize; rank += 2) {
    const lines = readItems(job, rank).map(
      ({ id, source, version }) =>
        `${JSON.stringify({ id, state: 'done', source, version, at: Date.now(), seconds: 1, result })}\n`,
    );
    writeFileSync(paths.journal(paths.generation(job), rank), lines.join(''));
    writeFileSync(paths.completion(folder, rank), '');
  }
}
