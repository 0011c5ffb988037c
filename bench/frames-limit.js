// node frames-limit.js OUTPUT VIDEO...: how far a run's CPU time is above decoding and encoding, each measured alone.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { frames } from '../dist/src/index.js';
import { measureUsage } from '../dist/src/io/usage.js';
import { loadAddon } from '../dist/src/video/addon.js';
import { openContainer } from '../dist/src/video/container/open.js';
import { ivfFrame, ivfHeader } from '../dist/src/video/prune/ivf.js';
import { planPackets, Use } from '../dist/src/video/prune/plan.js';
import { mainThreadSeconds, scratchFolder } from './harness.js';

const [output, ...videos] = process.argv.slice(2);
const ffmpeg = process.env.SHARDMILL_FFMPEG;
const [stream, jpeg, { addon }] = [join(scratchFolder(), 'needed.ivf'), Buffer.alloc(64 << 20), loadAddon()];

const before = mainThreadSeconds();
const run = await measureUsage(() => frames({ inputs: videos, output }), false);
const mainSeconds = mainThreadSeconds() - before;

let [decoding, encoding, images] = [0, 0, 0];
for (const video of videos) {
  const container = await openContainer(video);
  const { packets, picture } = container;
  assert.ok(packets, `${video} cannot be pruned`);
  const uses = planPackets(
    packets.table,
    [...packets.table.ticks.keys()].filter((frame) => frame % 4 === 0),
  );
  const needed = [ivfHeader(packets.stream.codec)];
  await packets.visit(
    (index, data) =>
      void needed.push(ivfFrame(packets.stream, data, packets.table.frameOf[index], (uses[index] & Use.Splice) !== 0)),
    uses,
  );
  container.close();
  writeFileSync(stream, Buffer.concat(needed));
  // ffmpeg's own count leaves out its start.
  const options = `-benchmark -threads 1 -c:v ${packets.stream.codec} -i`.split(' ');
  const { stderr } = spawnSync(ffmpeg, [...options, stream, ...'-fps_mode passthrough -f null -'.split(' ')], {
    encoding: 'utf8',
  });
  const [, user, system] = /bench: utime=([\d.]+)s stime=([\d.]+)s/.exec(stderr);
  decoding += Number(user) + Number(system);

  const select = '-vf select=not(mod(n\\,4)) -fps_mode passthrough -pix_fmt yuv420p -f rawvideo -'.split(' ');
  const planes = execFileSync(ffmpeg, ['-v', 'error', '-i', video, ...select], { maxBuffer: 2 ** 32 });
  const size = picture.width * picture.height * 1.5;
  const started = performance.now();
  for (let at = 0; at < planes.length; at += size, images++)
    addon.encodeJpeg(
      planes.subarray(at, at + size),
      picture.width,
      picture.height,
      0.2126,
      0.0722,
      false,
      95,
      jpeg,
      true,
    );
  encoding += (performance.now() - started) / 1000;
}
assert.equal(images, run.value.frames);
console.log(
  `\nThe limit, in CPU seconds: decoding the needed frames ${decoding.toFixed(1)}, encoding ${images} JPEGs ${encoding.toFixed(1)}; ` +
    `the run ${run.cpuSeconds.toFixed(1)}, which is ${Math.round(100 * (run.cpuSeconds / (decoding + encoding) - 1))}% above their sum. ` +
    `The main thread had ${((100 * mainSeconds) / run.cpuSeconds).toFixed(1)}% of it.`,
);
