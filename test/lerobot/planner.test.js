import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { splitEpisodes } from '../../dist/src/lerobot/convert/conversion.js';
import { planMerge } from '../../dist/src/lerobot/merge/plan.js';
import { SEEDED } from '../helpers/run.js';

const FPS = 30;
const BOOKKEEPING = ['timestamp', 'frame_index', 'episode_index', 'index', 'task_index'].map((key) => [
  key,
  { dtype: 'int64', shape: [1] },
]);
const info = {
  fps: FPS,
  features: { eye: { dtype: 'video', shape: [64, 64, 3] }, ...Object.fromEntries(BOOKKEEPING) },
};

/** Each file is a list of episode lengths, and a kind of stream. */
function datasetOf(files, number) {
  let index = 0;
  let firstIndex = 0;
  const listed = { path: `${number}`, bytes: 1 };
  const episodes = files.flatMap(([lengths, joinKey]) => {
    const frames = lengths.reduce((a, b) => a + b);
    const data = { bytes: 50 * frames, rows: frames, firstIndex, layout: '' };
    const file = { bytes: 100 * frames, frames, ticksPerSecond: 15_360, joinKey };
    return lengths.map((length) => {
      const clips = { eye: { file, fromSeconds: (firstIndex - data.firstIndex) / FPS } };
      return {
        index,
        length,
        firstRow: firstIndex - data.firstIndex,
        firstIndex: (firstIndex += length) - length,
        taskNumbers: [0],
        listed: { file: listed, row: index++ },
        data,
        clips,
      };
    });
  });
  return { info, tasks: [`task ${number % 2}`], episodes, episodeColumns: new Map(), carriedStats: {}, extras: {} };
}

test('every episode of a plan points at its own frames, at times that the loader can find', () => {
  const file = fc.tuple(
    fc.array(fc.integer({ min: 1, max: 7000 }), { minLength: 1, maxLength: 3 }),
    fc.constantFrom('a', 'a', 'a', 'b', undefined),
  );
  const inputs = fc.array(fc.array(file, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 6 });
  const property = fc.property(
    inputs,
    fc.constantFrom(0.1, 2, 200),
    fc.integer({ min: 1, max: 3 }),
    (files, limit, chunksSize) => {
      const datasets = files.map(datasetOf);
      const plan = planMerge(datasets, {
        chunksSize,
        dataFilesSizeInMb: limit,
        videoFilesSizeInMb: limit,
        concatenateData: true,
        concatenateVideos: true,
      });
      const planned = [...plan.episodes.values()].flatMap(({ sources }) => sources.flatMap(({ episodes }) => episodes));
      let next = 0;
      for (const [i, source] of datasets.flatMap(({ episodes }) => episodes).entries()) {
        const { places, frames } = planned[i];
        const name = (prefix) =>
          `${prefix}/chunk-${String(places[`${prefix}/chunk_index`]).padStart(3, '0')}/file-00${places[`${prefix}/file_index`]}`;
        assert.deepEqual(
          [places.episode_index, places.dataset_from_index, source.firstIndex + frames.indexShift],
          [i, next, next],
        );
        assert.ok(plan.data.get(`${name('data')}.parquet`).sources.some((rows) => rows.file === source.data));
        const { sources } = plan.videos.get(`${name('videos/eye')}.mp4`);
        const before = sources.slice(0, sources.indexOf(source.clips.eye.file));
        const first = before.reduce((sum, one) => sum + one.frames, source.firstIndex - source.data.firstIndex);
        assert.equal(places['videos/eye/from_timestamp'], first / FPS);
        assert.ok(
          sources.length === 1 ||
            (sources.every(({ joinKey }) => joinKey && joinKey === sources[0].joinKey) &&
              sources.reduce((sum, one) => sum + one.bytes, 0) < limit * 2 ** 20),
        );
        const wanted = new Float32Array(source.length);
        const shown = new Float32Array(source.length);
        for (let frame = 0; frame < source.length; frame++) {
          wanted[frame] = first / FPS + Math.fround(frame / FPS);
          shown[frame] = (first + frame) / FPS;
        }
        assert.ok(wanted.every((time, frame) => Math.abs(time - shown[frame]) < 1e-4));
        next += source.length;
      }
      assert.equal(
        [...plan.data.values()].flatMap(({ sources }) => sources).reduce((sum, { from, to }) => sum + to - from, 0),
        next,
      );
    },
  );
  fc.assert(property, { ...SEEDED, numRuns: 100 });
});

test('episodes are cut into runs that cover them all, none empty', () => {
  const property = fc.property(
    fc.array(fc.integer({ min: 1, max: 500 }), { minLength: 1, maxLength: 60 }),
    fc.integer({ min: 1, max: 70 }),
    (lengths, wanted) => {
      const ends = splitEpisodes(lengths, wanted);
      assert.deepEqual([ends.length, ends.at(-1)], [Math.min(wanted, lengths.length), lengths.length]);
      assert.ok(ends.every((end, i) => end > (ends[i - 1] ?? 0)));
    },
  );
  fc.assert(property, SEEDED);
  assert.deepEqual(splitEpisodes([10, 10, 10, 10, 40, 20, 20], 3), [4, 5, 7]);
});
