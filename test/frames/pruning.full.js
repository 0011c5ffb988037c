// The part of the matrix that pruning.test.js leaves out.
import { BY_TIME, OTHER_SELECTIONS, SPARSE, testSelection } from './pruning-matrix.js';

testSelection(SPARSE, 'the other clips', { decoders: ['ffmpeg'], unprunedPipes: true });
for (const selection of [BY_TIME, ...OTHER_SELECTIONS]) testSelection(selection, 'the other clips');
