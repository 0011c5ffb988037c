// The part of the matrix that pruning.test.js leaves out.
import { BY_TIME, OTHER_SELECTIONS, SPARSE, testSelection } from './pruning-matrix.js';

testSelection(SPARSE, 'the other clips', { unprunedPipes: true });
for (const [i, selection] of [BY_TIME, ...OTHER_SELECTIONS].entries())
  testSelection(selection, `six clips and third ${(i % 3) + 1} of the others`);
