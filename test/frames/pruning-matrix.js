// The clips and selections of pruning.test.js and pruning.full.js, which divide the matrix between them.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { test } from 'node:test';
import { frames } from '../../dist/src/index.js';
import {
  DECODERS,
  ffmpeg,
  frameNumbers,
  IS_OTHER_FFMPEG,
  makeClip,
  numberShown,
  numbersInVideos,
  PASSTHROUGH,
  range,
} from '../helpers/clips.js';
import { hashTree, list, newFolder, readJournals } from '../helpers/run.js';

const x264 = (params, more = '') => `-c:v libx264 -x264-params scenecut=0:b-adapt=0:${params} ${more}`;
const x265 = (params, more = '') => `-c:v libx265 -x265-params log-level=none:scenecut=0:b-adapt=0:${params} ${more}`;

/** These must be pruned, or the comparison would prove nothing. */
const PRUNABLE = {
  'pyramid.mp4': x264('keyint=30'),
  'flat_b.mp4': x264('keyint=25:bframes=2:b-pyramid=none'),
  'strict_pyramid.mov': x264('keyint=40:bframes=5:b-pyramid=strict'),
  'sixteen_b.mp4': x264('keyint=100:bframes=16:ref=16'),
  'no_b.mp4': x264('keyint=12:bframes=0'),
  'baseline.mp4': x264('keyint=20', '-profile:v baseline'),
  'intra.mp4': x264('keyint=1'),
  'temporal_direct.mp4': x264('keyint=50:direct=temporal:weightp=2:ref=5'),
  'slices.mkv': x264('keyint=30:slices=3'),
  'open_gop.mp4': x264('keyint=16:open-gop=1'),
  'intra_refresh.mp4': x264('keyint=20:intra-refresh=1'),
  'headers_repeated.mp4': x264('keyint=15:repeat-headers=1:aud=1'),
  'scaling_lists.mp4': x264('keyint=30:cqm=jvt'),
  'ten_bit.mp4': x264('keyint=30', '-pix_fmt yuv420p10le'),
  'chroma_422.mov': x264('keyint=30', '-pix_fmt yuv422p'),
  'full_range.mp4': x264('keyint=30', '-pix_fmt yuvj420p'),
  'tagged_709.mp4': x264('keyint=30:colormatrix=bt709'),
  'fragmented.mp4': x264('keyint=20', '-movflags frag_keyframe+empty_moov'),
  'negative_delays.mp4': x264('keyint=20', '-movflags negative_cts_offsets'),
  'no_edit_list.mp4': x264('keyint=20', '-use_editlist 0'),
  'late_start.mp4': x264('keyint=20', '-output_ts_offset 2.5'),
  'variable_rate.mp4': x264('keyint=20', `-vf setpts=N+2*floor(N/7) ${PASSTHROUGH}`),
  'hevc_open.mp4': x265('keyint=16:bframes=4'),
  'hevc_open_long.mkv': x265('keyint=30:bframes=7:log2-max-poc-lsb=5'),
  'hevc_closed.mp4': x265('keyint=20:open-gop=0', '-tag:v hvc1'),
  'hevc_radl.mp4': x265('keyint=20:min-keyint=20:open-gop=0:radl=2'),
  'hevc_layers.mp4': x265('keyint=24:temporal-layers=1'),
  'hevc_ten_bit.mov': x265('keyint=24:repeat-headers=1', '-pix_fmt yuv420p10le'),
  'hevc_no_b.mp4': x265('keyint=10:bframes=0'),
};

/** Only libav prunes these. */
const PRUNABLE_BY_LIBAV = {
  'transport.ts': x264('keyint=30'),
  'transport_open.m2ts': x264('keyint=16:open-gop=1'),
  'hevc_transport.ts': x265('keyint=16:bframes=4'),
  'no_b_in_avi.avi': x264('keyint=12:bframes=0'),
  'flash.flv': x264('keyint=30'),
  'gaps.mkv': x264('keyint=20', `-vf setpts=N+2*floor(N/7) ${PASSTHROUGH}`),
  'mpeg4.mp4': '-c:v mpeg4 -bf 2 -q:v 3',
  'xvid.avi': '-c:v mpeg4 -vtag XVID -q:v 3',
  'xvid_b.avi': '-c:v mpeg4 -vtag XVID -bf 2 -q:v 3',
  'vp9.webm': '-c:v libvpx-vp9 -g 30 -deadline realtime -cpu-used 8',
  ...(!IS_OTHER_FFMPEG && {
    'vp9_hidden.webm': '-c:v libvpx-vp9 -g 30 -cpu-used 5 -auto-alt-ref 1 -lag-in-frames 16',
    'av1.mp4': '-c:v libaom-av1 -g 40 -cpu-used 8',
    'av1_grain.webm': '-c:v libaom-av1 -g 32 -cpu-used 8 -aom-params film-grain-test=1',
  }),
};

const OTHERS = {
  'interlaced.mp4': x264('keyint=30:interlaced=1'),
  'chroma_444.mp4': x264('keyint=30', '-pix_fmt yuv444p'),
  'in_avi.avi': x264('keyint=30'),
  'repeated_times.mkv': x264('keyint=20:bframes=0', `-vf setpts=2*trunc(N/2) ${PASSTHROUGH}`),
  'mpeg2.mpg': '-c:v mpeg2video -bf 2 -q:v 3',
  'motion_jpeg.avi': '-c:v mjpeg -pix_fmt yuvj422p -q:v 3',
};

/** These pass through a scaler, or have no exact decoding, so their bytes depend on FFmpeg's version. */
const INEXACT = /^(\w*ten_bit|chroma_4\d\d|mpeg\d|xvid\w*|motion_jpeg)$/;

const copyOf =
  (from, inputOptions, outputOptions = '') =>
  (path) =>
    ffmpeg([inputOptions, '-i', [clipPath(from)], `-c copy ${outputOptions}`, [path]]);
const stem = (name) => basename(name, extname(name));

/** How to make each clip, by its name. */
const MAKERS = {
  ...Object.fromEntries([
    ...Object.entries({ ...PRUNABLE, ...PRUNABLE_BY_LIBAV, ...OTHERS }).map(([name, encoding]) => [
      name,
      (path) => makeClip(path, encoding, { frames: 100 }),
    ]),
    ...['pyramid.mp4', 'open_gop.mp4', 'hevc_open.mp4'].flatMap((from) => [
      [`${stem(from)}_cut_by_edit_list.mp4`, copyOf(from, '-ss 1.25')],
      [`${stem(from)}_cut_at_keyframe.mkv`, copyOf(from, '-ss 1.25')],
      [`${stem(from)}_cut_at_end.mp4`, copyOf(from, '', '-t 1.7')],
    ]),
  ]),
  // AVI has no presentation times, so this copy's timestamps contradict its B-frames.
  'wrong_times.mp4': copyOf('in_avi.avi', '', '-bsf:v setts=pts=DTS'),
  'edit_ends_early.mp4'(path) {
    const shortened = readFileSync(clipPath('pyramid.mp4'));
    shortened.writeUInt32BE(2010, shortened.indexOf('elst') + 12);
    writeFileSync(path, shortened);
  },
  // Two encodings in one track: the parameter sets change halfway.
  'joined.mp4'(path) {
    const lines = ['pyramid.mp4', 'baseline.mp4'].map((name) => `file '${basename(clipPath(name))}'\n`);
    writeFileSync(`${path}.txt`, lines.join(''));
    ffmpeg(['-f concat -i', [`${path}.txt`], '-c copy', [path]]);
  },
};

const videos = newFolder();

/** A clip is made when it is first asked for. */
export function clipPath(name) {
  const path = join(videos, name);
  if (!existsSync(path)) MAKERS[name](path);
  return path;
}

/** For each clip's stem, the number that each of its frames shows. */
const shown = {};

function readShown(names) {
  const unread = names.filter((name) => !shown[stem(name)]);
  if (unread.length === 0) return;
  for (const [i, numbers] of numbersInVideos(unread.map(clipPath)).entries()) shown[stem(unread[i])] = numbers;
}

export const SPARSE = { every: 31 };
export const BY_TIME = { fps: 7, start: 0.31 };
export const OTHER_SELECTIONS = [
  { every: 1 },
  { every: 4 },
  { every: 5, start: 0.5, end: 1.4 },
  { count: 6, start: 0.2 },
  { keyframes: true },
  { every: 13, format: 'png', shortSide: 40 },
];

/** B-frames, an open GOP, a variable rate, an edit list, a codec that only libav prunes, and a clip that none may. */
const SIX = [
  'pyramid.mp4',
  'hevc_open.mp4',
  'variable_rate.mp4',
  'open_gop_cut_by_edit_list.mp4',
  'vp9.webm',
  'wrong_times.mp4',
];
const REST = Object.keys(MAKERS).filter((name) => !SIX.includes(name));
const third = (which) => [...SIX, ...REST.filter((_, i) => i % 3 === which)];
const CLIP_SETS = {
  'six clips': SIX,
  'the other clips': REST,
  ...Object.fromEntries([0, 1, 2].map((which) => [`six clips and third ${which + 1} of the others`, third(which)])),
};

async function extract(names, options) {
  const output = join(newFolder(), 'out');
  const { failures, decoder } = await frames({ inputs: names.map(clipPath), output, ...options });
  assert.deepEqual([failures, decoder], [[], options.decoder]);
  const results = Object.fromEntries(readJournals(`${output}.job`).map(({ id, result }) => [id, result]));
  return { stems: names.map(stem), output, results, hashes: hashTree(output) };
}

function assertSame(one, other, isExact) {
  for (const name of one.stems) {
    const facts = ({ results: { [name]: result }, hashes }) => [
      result.frames,
      result.timestamps,
      isExact(name) && Object.entries(hashes).filter(([path]) => path.startsWith(`${name}/`)),
    ];
    assert.deepEqual(facts(one), facts(other), name);
  }
}

/** By the hash of an image. Most images come again with each decoder and selection, and are decoded only once. */
const numberByHash = {};

async function checkNumbers({ stems, output, results, hashes }, selection) {
  const numberOf = (path) => (numberByHash[hashes[path]] ??= numberShown(join(output, path)));
  for (const name of stems) {
    const numbers = shown[name];
    const written = frameNumbers(join(output, name));
    assert.deepEqual(
      await Promise.all(list(join(output, name)).map((file) => numberOf(`${name}/${file}`))),
      written.map((frame) => numbers[frame]),
      name,
    );
    assert.deepEqual(results[name].frames, written, name);
    if (selection.every && !selection.end) assert.deepEqual(written, range(0, numbers.length, selection.every), name);
    if (selection.count) assert.equal(written.length, selection.count, name);
  }
}

function checkPruned({ stems, results }, decoder, selection) {
  const prunable = Object.keys({ ...PRUNABLE, ...(decoder === 'libav' && PRUNABLE_BY_LIBAV) }).map(stem);
  for (const name of prunable.filter((one) => stems.includes(one))) {
    if (selection.keyframes && ['open_gop', 'transport_open', 'intra_refresh'].includes(name)) continue;
    assert.equal(results[name].unprunableBecause, undefined, name);
    if (selection === SPARSE) assert.ok(results[name].decodedFrames < 100, name);
  }
  if (!stems.includes('wrong_times')) return;
  const { unprunableBecause, frames: numbers, timestamps } = results.wrong_times;
  assert.match(unprunableBecause, /disagree with its picture order/);
  assert.deepEqual(
    timestamps.map((seconds) => Math.round(30 * seconds)),
    numbers,
  );
}

/**
 * `clipSet` is a key of `CLIP_SETS`. Over pipes each video of each pass is a process, and the pruned output is compared
 * with libav's anyway, so pipes make an unpruned pass only with `unprunedPipes`, or where scaling makes the decoders differ.
 */
export function testSelection(selection, clipSet, { unprunedPipes = false } = {}) {
  test(`${JSON.stringify(selection)} gives the same, right frames of ${clipSet}, pruned or not, on ${DECODERS.join(' and ')}`, async () => {
    const names = CLIP_SETS[clipSet];
    readShown(names);
    let first;
    // With every frame there is nothing to prune. That pass is the slowest, so one decoder makes it, once.
    const takesAll = selection.every === 1;
    for (const decoder of takesAll ? DECODERS.slice(0, 1) : DECODERS) {
      const runsFull = !takesAll && (decoder === 'libav' || unprunedPipes || selection.shortSide);
      const [pruned, full] = await Promise.all([
        extract(names, { ...selection, decoder }),
        runsFull && extract(names, { ...selection, decoder, prune: false }),
      ]);
      if (full) assertSame(pruned, full, () => true);
      first ??= pruned;
      assertSame(pruned, first, (name) => !INEXACT.test(name) && !selection.shortSide);
      await checkNumbers(pruned, selection);
      checkPruned(pruned, decoder, selection);
    }
  });
}
