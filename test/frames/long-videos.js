// The checks of long.test.js and long.full.js: several workers divide one video among them.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { FFMPEG, makeClip, numbersInFolder, range } from '../helpers/clips.js';
import { hashTree, list, newFolder, readJournals, spyOnHelpers, succeed, writeScript } from '../helpers/run.js';

export const H264 = '-c:v libx264 -preset superfast';
/** Enough pixels that a video of 240 frames is worth dividing. */
export const LARGE = '-vf scale=1280:512 -g 24';

/** Runs `frames` on one video, and counts the decoders that it starts. */
export async function extract(video, output, flags, body = '') {
  const cwd = newFolder();
  const spy = writeScript(
    join(cwd, 'ffmpeg'),
    `[ "$1" = -version ] || echo >> "$0.starts"\n${body}\nexec "${FFMPEG}" "$@"`,
  );
  await succeed(['frames', video, '-o', `out/${output}`, '--every', 3, '--ffmpeg', spy, ...flags], { cwd });
  return {
    output: join(cwd, 'out', output),
    starts: readFileSync(`${spy}.starts`).length,
    left: list(join(cwd, 'out')),
  };
}

export function testSharingOverPipes(name, encoding) {
  test(`workers share one long video, and give what one full decode gives: ${name}`, async () => {
    const video = makeClip(join(newFolder(), name), `${encoding} ${LARGE}`, { frames: 240 });
    const [shared, whole] = await Promise.all([
      extract(video, 'f', ['--workers', 3]),
      extract(video, 'f', ['--no-prune']),
    ]);
    assert.ok(shared.starts > 1);
    assert.deepEqual(hashTree(shared.output), hashTree(whole.output));
    assert.deepEqual(await numbersInFolder(join(shared.output, 'a')), range(0, 240, 3));
    const facts = ({ output }) =>
      readJournals(`${output}.job`).map(({ result }) => [result.frames, result.timestamps, result.bytes]);
    assert.deepEqual(facts(shared), facts(whole));
  });
}

export function testSharingAmongHelpers(name, encoding) {
  test(`helpers share one long video, and each seeks to its parts: ${name}`, async () => {
    const cwd = newFolder();
    makeClip(join(cwd, name), `${encoding} ${LARGE}`, { frames: 240 });
    const spy = spyOnHelpers(`if (message.name === 'extractPart') require('fs').appendFileSync('parts', '.');`);
    const args = ['frames', name, '--every', 3, '--decoder', 'libav', '-o'];
    await Promise.all([
      succeed([...args, 'shared', '--workers', 3], { cwd, env: spy }),
      succeed([...args, 'whole', '--no-prune'], { cwd }),
    ]);
    assert.ok(readFileSync(join(cwd, 'parts')).length > 1);
    assert.equal(readJournals(join(cwd, 'shared.job'))[0].result.unprunableBecause, undefined);
    assert.deepEqual(hashTree(join(cwd, 'shared')), hashTree(join(cwd, 'whole')));
    assert.deepEqual(await numbersInFolder(join(cwd, 'shared/a')), range(0, 240, 3));
  });
}
