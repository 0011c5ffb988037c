// Jobs of every kind, and how each is left half done. None of the ways depends on timing.
import { needsPython } from '../helpers/run.js';
import { FANOUT, LARGE_BYTES, WORKER } from './inputs.js';

/** Each of these gets a function that runs the job in the release, and gives its report. */
const oneShare = (run) => run(0, { flags: '--task 0/2' });
const failsAtLargeFile = (run) => run(1, { prefix: ['prlimit', `--fsize=${LARGE_BYTES}`] });

/**
 * `finished` matches the files below `out/` that main must keep. With `keepsItems`, main's report must also count what
 * the release did as already done, which covers results that are only records, or that the job removes at its end.
 * With `endsAsRelease`, the output must be that of a clean run of the release, not of main.
 * `since` is the first release that has the command. `correctedSince` is a release whose files differ from main's and are
 * kept, and `redoneSince` one whose files main must make again.
 * With `finishingShares`, main runs the command as that many shares.
 */
export const HALF_DONE = {
  'frames, after one share': {
    inputs: ['videos'],
    line: 'frames videos -o out/frames',
    leave: oneShare,
    finished: /\.jpg$/,
    keepsItems: true,
  },
  'frame-shards, after one share': {
    correctedSince: '90414d2', // a whole timestamp is written as 1.0
    inputs: ['videos'],
    line: 'frames videos -o out/f-%06d.tar --videos-per-shard 1',
    leave: oneShare,
    finished: /\.tar$/,
    keepsItems: true,
  },
  'cat as a stream, after a failed write': {
    inputs: ['tars'],
    line: 'cat tars -o out/t-%06d.tar --max-count 20',
    leave: failsAtLargeFile,
    finished: /^t-\d+\.tar$/,
  },
  'cat in stages, after one share': {
    inputs: ['tars'],
    line: 'cat tars -s all --seed 7 -o out/t-%06d.tar --shards 4',
    leave: oneShare,
    finishingShares: 2,
    keepsItems: true,
  },
  'cat in stages, after a failed write': {
    inputs: ['tars'],
    line: 'cat tars -o out/t-%06d.tar --max-count 20 --task 0/1',
    leave: failsAtLargeFile,
    finished: /^t-\d+\.tar$/,
  },
  'pack, after a failed write': {
    inputs: ['files'],
    line: 'pack files -o out/p-%06d.tar --max-count 5',
    leave: failsAtLargeFile,
    finished: /^p-\d+\.tar$/,
  },
  // It reads every shard again, for the types in the dataset card.
  'index, after one share': { inputs: ['tars'], line: 'index tars -o out --tasks 2', leave: oneShare },
  'index for DALI, after one share': {
    since: '2a46e3c',
    inputs: ['tars'],
    line: 'index tars -o out --for dali --tasks 2',
    leave: oneShare,
    keepsItems: true,
  },
  // It may read every shard again, and has no output to be named by.
  'verify, after one share': { inputs: ['tars'], line: 'verify tars --tasks 2', leave: oneShare, hasNoOutput: true },
  'clips, after one share': {
    since: '2a46e3c',
    inputs: ['videos'],
    line: 'clips videos --count 2 -o out/c-%06d.tar --videos-per-shard 1 --index',
    leave: oneShare,
    finished: /\.tar$/,
    keepsItems: true,
  },
  'manifest-clips, after one share': {
    endsAsRelease: true, // it keeps its row numbers as keys
    since: '2a46e3c',
    inputs: ['videos'],
    line: 'clips --manifest videos/clips.csv --count 2 -o out/c-%06d.tar --videos-per-shard 1',
    leave: oneShare,
    finished: /\.tar$/,
    keepsItems: true,
  },
  'fanout, after one share': {
    inputs: ['program'],
    line: `${FANOUT} ${WORKER}`,
    leave: oneShare,
    finished: /^texts\/\d+\.txt$/,
  },
  'lerobot-merge, after a failed write': {
    inputs: ['sets'],
    options: needsPython,
    line: 'lerobot merge sets/a sets/b -o out/merged --no-concatenate-videos --workers 1',
    leave: failsAtLargeFile,
    finished: /\/(data|videos)\/.*\/file-\d+\.(parquet|mp4)$/,
  },
  'lerobot-to-video, after one share': {
    inputs: ['images'],
    options: needsPython,
    line: 'lerobot to-video images -o out/video --codec h264 --tasks 2',
    leave: oneShare,
    finished: /^video\.shards\//,
    keepsItems: true,
    redoneSince: '90414d2', // its videos have B-frames
  },
};
