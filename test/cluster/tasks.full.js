import { test } from 'node:test';
import { compareCatInTasks } from './cat-in-tasks.js';

test('cat in tasks gives the bytes of a local run, for any stages and limits', () =>
  compareCatInTasks({ numRuns: 20 }));
