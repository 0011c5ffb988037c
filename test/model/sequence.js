// One sequence: a new project, its first run, and then steps of an edit and a rerun.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { randomIndexes } from '../../dist/src/tar/order/random.js';
import { newFolder, sha256 } from '../helpers/run.js';
import { addSource, COMMON_EDITS, EDITS, PASSING_EDITS } from './edits.js';
import { Project } from './project.js';

export const STEPS_PER_SEQUENCE = 10;

async function edit(project, names) {
  for (;;) {
    const name = project.pick(names);
    const what = await EDITS[name](project);
    if (!what) continue;
    project.log(`${name}: ${what}`);
    await project.writeInputs();
    return name;
  }
}

/** Gives the names of what it did. */
async function takeStep(project) {
  const { scenario, draw, pick } = project;
  const edits = [...scenario.edits, ...COMMON_EDITS];
  const lasting = edits.filter((name) => !PASSING_EDITS.includes(name));
  const earlier = structuredClone(project.state);
  const stop =
    draw(6) === 0 && pick(['SIGKILL', 'abort', 'abort', scenario.ways.includes('tasks') ? 'one task of two' : 'abort']);
  const done = [await edit(project, stop ? lasting : edits)];
  if (stop) {
    await project.stop(stop, draw(4) === 0);
    done.push(stop);
    if (draw(2) === 0) done.push(await edit(project, lasting));
  }
  const way = pick(scenario.ways.filter((name) => name !== 'retry' || project.canRetry));
  let outcome = await project.run(way);
  done.push(`by ${way}`, outcome);
  if (PASSING_EDITS.includes(done[0]) || (outcome !== 'done' && !stop && draw(2) === 0)) {
    project.log('undo');
    project.state = earlier;
    project.mayRedoAll ||= outcome === 'done';
    await project.writeInputs();
    outcome = await project.run('command');
  }
  if (outcome !== 'done') assert.equal(await project.run('overwrite'), 'done');
  return done;
}

/** `steps` are the numbers of the steps to take, from 1. Gives what each did, and a `failure` with the story up to it. */
export async function runSequence(scenario, seed, sequence, steps) {
  const drawFor = (step) =>
    randomIndexes(parseInt(sha256([seed, scenario.name, sequence, step].join()).slice(0, 12), 16), 0);
  const story = [];
  const done = [];
  let step = 0;
  // Flushing changes no result and is mostly waiting, so few sequences have it.
  const project = new Project(scenario, { workers: 1, fsync: sequence % 5 === 4 }, (line) =>
    story.push(`${step}. ${line}`),
  );
  process.chdir(newFolder());
  try {
    project.draw = drawFor(0);
    for (let i = 0; i < scenario.sources; i++) project.log(`add: ${addSource(project)}`);
    await project.writeInputs();
    await project.run('command');
    for (step of steps) {
      project.draw = drawFor(step);
      done.push(await takeStep(project));
    }
    return { done };
  } catch (error) {
    return { done, failure: { step, story, message: error.code === 'ERR_ASSERTION' ? error.message : error.stack } };
  } finally {
    const folder = process.cwd();
    process.chdir(tmpdir());
    rmSync(folder, { recursive: true, force: true });
  }
}
