// The part of the matrix that pruning.test.js leaves out.
import { OTHER_SELECTIONS, testSelection } from './pruning-matrix.js';

for (const selection of OTHER_SELECTIONS) testSelection(selection, 'the other clips');
