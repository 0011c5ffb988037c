import { DECODERS } from '../helpers/clips.js';
import { testPublicFiles, testStreams } from './stream-cases.js';

for (const decoder of DECODERS.slice(1)) testStreams(decoder);
for (const decoder of DECODERS) testPublicFiles(decoder);
