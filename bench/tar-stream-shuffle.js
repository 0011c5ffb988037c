// The tar-stream peer: node tar-stream-shuffle.js OUTPUT SHARD...
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import tar from 'tar-stream';

async function* samplesOf(path) {
  const extract = tar.extract();
  createReadStream(path, { highWaterMark: 1 << 20 }).pipe(extract);
  let sample = [];
  for await (const entry of extract) {
    const chunks = [];
    for await (const chunk of entry) chunks.push(chunk);
    const { name } = entry.header;
    if (sample.length > 0 && sample[0].name.split('.')[0] !== name.split('.')[0]) yield sample.splice(0);
    sample.push({ name, data: Buffer.concat(chunks) });
  }
  yield sample;
}

const [output, ...shards] = process.argv.slice(2);
const pack = tar.pack();
const written = pipeline(pack, createWriteStream(output, { highWaterMark: 1 << 20 }));
async function emit(sample) {
  for (const { name, data } of sample) await new Promise((resolve) => pack.entry({ name }, data, resolve));
}
const buffer = [];
for (const shard of shards) {
  for await (const sample of samplesOf(shard)) {
    const slot = buffer.length < 1000 ? buffer.length : Math.floor(Math.random() * 1000);
    if (buffer[slot]) await emit(buffer[slot]);
    buffer[slot] = sample;
  }
}
for (const sample of buffer) await emit(sample);
pack.finalize();
await written;
