import assert from 'node:assert/strict';
import { join } from 'node:path';
import { copyOf, DATA, fixture, needsFixtures, peer } from '../helpers/lerobot.js';
import { expectExit, newFolder, succeed } from '../helpers/run.js';
import { test } from '../helpers/suite.js';

test("libav's SVT-AV1 leaves no block of a picture stale", needsFixtures, async () => {
  const output = join(newFolder(), 'out');
  const args = ['lerobot', 'to-video', fixture('images'), '-o', output, '--gop', 7, '--workers', 1];
  await succeed(args, { env: { PATH: newFolder() } });
  assert.equal(peer('check_pictures(a[0])', output), 56);
});

for (const [name, env] of Object.entries({ libav: { PATH: newFolder() }, ffmpeg: {} }))
  test(`${name} turns a JPEG upright, and fails on one that is cut short`, needsFixtures, async () => {
    const [input, output] = [copyOf('images'), newFolder()];
    const change = (how) => peer(`replace(a[0], 'observation.images.front', ${how})`, join(input, DATA));
    const args = (to) => ['lerobot', 'to-video', input, '-o', join(output, to), '--codec', 'h264', '--workers', 1];
    const turned = `(lambda image, exif, file: (exif.update({274: 6}), image.rotate(90, expand=True).save(file, 'jpeg', exif=exif), file.getvalue())[2])(Image.open(io.BytesIO(p['bytes'])), Image.Exif(), io.BytesIO())`;
    change(`lambda v: [{'bytes': ${turned}} for p in v]`);
    await succeed(args('turned'), { env });
    assert.equal(peer('check_pictures(a[0])', join(output, 'turned')), 56);
    change("lambda v: v[:-1] + [{'bytes': v[-1]['bytes'][:-250]}]");
    await expectExit(1, args('cut'), { env });
  });
