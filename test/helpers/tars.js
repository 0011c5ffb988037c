// Makes and reads archives with tar-stream, which shares no code with our reader and writer.
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import tar from 'tar-stream';
import { list } from './run.js';

/** Each member is `[name, data, more header fields]`. */
export function tarOf(members) {
  const pack = tar.pack();
  for (const [name, data, more] of members) pack.entry({ name, mtime: new Date(0), ...more }, Buffer.from(data ?? ''));
  pack.finalize();
  return buffer(pack);
}

/** `[name, bytes]` for each member of an archive, given as bytes or by its path. */
export async function membersIn(archive) {
  const extract = tar.extract();
  extract.end(typeof archive === 'string' ? readFileSync(archive) : archive);
  const members = [];
  for await (const entry of extract) members.push([entry.header.name, await buffer(entry)]);
  return members;
}

export const textsIn = async (archive) => (await membersIn(archive)).map(([name, data]) => `${name}=${data}`);

/** The keys in order, of samples that have a `txt` field. */
export async function keysIn(archive) {
  return (await membersIn(archive)).filter(([name]) => name.endsWith('.txt')).map(([name]) => name.slice(0, -4));
}

export const keysByShard = (folder) =>
  Promise.all(
    list(folder)
      .filter((name) => name.endsWith('.tar'))
      .map((name) => keysIn(join(folder, name))),
  );

export const keysFor = (prefix, count) => Array.from({ length: count }, (_, i) => prefix + String(i).padStart(4, '0'));

/** Writes `<prefix>.tar` for each prefix, with samples of a `bin` and a `txt`. Gives all the keys. */
export async function writeShards(folder, counts, binBytes = (i) => (i * 131) % 1500) {
  for (const [prefix, count] of Object.entries(counts)) {
    const members = keysFor(prefix, count).flatMap((key, i) => [
      [`${key}.bin`, Buffer.alloc(binBytes(i), key)],
      [`${key}.txt`, key],
    ]);
    writeFileSync(join(folder, `${prefix}.tar`), await tarOf(members));
  }
  return Object.entries(counts).flatMap(([prefix, count]) => keysFor(prefix, count));
}

/** A server on loopback for the length of one test. Gives its host and port. */
export async function serve(context, handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  context.after(() => {
    server.closeAllConnections();
    server.close();
  });
  return `127.0.0.1:${server.address().port}`;
}

/** A copy of the tar with `text` at byte `at` of one header, and a checksum that fits. */
export function withHeaderText(tar, headerAt, at, text) {
  const changed = Buffer.from(tar);
  const header = changed.subarray(headerAt, headerAt + 512);
  header.write(text, at, 'latin1');
  const sum = header.fill(' ', 148, 156).reduce((total, byte) => total + byte, 0);
  header.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
  return changed;
}
