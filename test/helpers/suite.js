// For a `*.test.js` file with a few slow tests that share its fixtures. `npm test` runs its `test`s, `npm run test:full`
// its `longTest`s, and the file alone runs both.
import { test as declare } from 'node:test';

const suite = process.env.SHARDMILL_TEST_SUITE;
const leaveOut = () => {};

export const test = suite === 'full' ? leaveOut : declare;
export const longTest = suite === 'quick' ? leaveOut : declare;
