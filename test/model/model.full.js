// A short run of the model. `npm run model` makes the long one.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { range } from '../helpers/clips.js';
import { runStepsInProcess } from '../helpers/lerobot.js';
import { needsPython } from '../helpers/run.js';
import { SCENARIOS } from './scenarios.js';
import { runSequence } from './sequence.js';

const STEPS = 4;

await runStepsInProcess();
for (const scenario of SCENARIOS) {
  test(`reruns after random edits: ${scenario.name}`, scenario.needsPython ? needsPython : {}, async () => {
    const steps = scenario.shortSteps ?? STEPS;
    const { done, failure } = await runSequence(scenario, 1, 0, range(1, steps + 1));
    assert.ok(!failure, failure && [...failure.story, failure.message].join('\n'));
    assert.equal(done.length, steps);
  });
}
