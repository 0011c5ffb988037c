import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { loadAddon } from '../../dist/src/image/addon.js';
import { loadLibav } from '../../dist/src/video/libav/binding.js';
import { FrameHandle, PacketHandle, takeFrame, takePacket } from '../../dist/src/video/libav/handles.js';
import { needsAddon } from '../helpers/clips.js';
import { list, needs, needsAll, newFolder } from '../helpers/run.js';

const { addon } = loadAddon();
const { av } = loadLibav();
const needsBoth = needsAll(needsAddon, needs('node-av', av !== undefined));

test('a packet is read in place, as the binding reads it', needsBoth, () => {
  const handle = takePacket(av);
  const plain = new PacketHandle(handle.packet);
  assert.notEqual(handle.constructor, PacketHandle, 'the layout of the structs has changed');
  assert.equal(handle.bytes(), null);
  for (const size of [1, 200_000, 7]) {
    const data = Buffer.alloc(size, `packet ${size}`);
    handle.packet.data = data;
    assert.ok(data.equals(handle.bytes()));
  }
  for (const time of [0n, -1n, 2n ** 31n, -(2n ** 31n), -(2n ** 31n) - 1n, 2n ** 32n, 2n ** 53n + 3n, -(2n ** 63n)]) {
    handle.packet.pts = handle.packet.dts = time;
    assert.deepEqual([handle.ticks, handle.decodeTicks], [plain.ticks, plain.ticks], String(time));
  }
  for (const frame of [-1, 70_000]) {
    handle.stamp(frame);
    assert.deepEqual([handle.packet.pts, handle.packet.dts], [BigInt(frame), BigInt(frame)]);
  }
  handle.release();
});

test('a frame is coded in place as its planes are, and refused unless it is 4:2:0 of that size', needsBoth, () => {
  const handle = takeFrame(av);
  assert.notEqual(handle.constructor, FrameHandle, 'the layout of the structs has changed');
  const { frame, struct } = handle;
  const [output, expected] = [Buffer.alloc(1 << 16), Buffer.alloc(1 << 16)];
  const coding = [0.2126, 0.0722, false, 95];
  const code = (width, height) => addon.encodeFrame(struct, width, height, ...coding, output);
  Object.assign(frame, { width: 37, height: 22, format: 0 });
  assert.throws(() => code(37, 22), RangeError);
  frame.getBuffer(0);
  frame.data.forEach((plane, number) => plane.fill(`plane ${number} of a frame`));
  const length = addon.encodeJpeg(...frame.data, ...frame.linesize.slice(0, 2), 37, 22, ...coding, expected, true);
  assert.deepEqual(output.subarray(0, code(37, 22)), expected.subarray(0, length));
  assert.throws(() => code(38, 22), RangeError);
  assert.throws(() => code(37, 23), RangeError);
  frame.format = 2; // RGB
  assert.throws(() => code(37, 22), RangeError);
  handle.release();
});

test('the addon writes a whole file, or says that it has not', needsAddon, () => {
  const folder = newFolder();
  const path = join(folder, 'größe.jpg');
  for (const text of ['a longer one', 'short']) {
    assert.equal(addon.writeFile(path, Buffer.from(text)), true);
    assert.equal(readFileSync(path, 'utf8'), text);
  }
  for (const bad of [join(folder, 'no/a.jpg'), `${folder}/a\0b`, `${folder}/${'./'.repeat(3000)}a.jpg`, folder])
    assert.equal(addon.writeFile(bad, Buffer.from('a')), false);
  assert.equal(list(folder).length, 1);
});
