import { IS_OTHER_FFMPEG } from '../helpers/clips.js';
import { testPublicClips } from './public-clips.js';

const kinds = ['real', 'formats'];
testPublicClips({ encoder: 'native', step: IS_OTHER_FFMPEG ? 25 : 1, kinds });
if (!IS_OTHER_FFMPEG) testPublicClips({ encoder: 'sharp', step: 25, kinds });
