// The limits that take large inputs or a video to reach.
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeClip } from '../helpers/clips.js';
import { cwd, MIB, testLimits, write } from './limits.js';

const manifest = (bytes) =>
  `audit -o audited --manifest ${write('m.jsonl', `${'{"id": 1, "x": "'.padEnd(bytes - 2, 'x')}"}\n`)}`;
const oneSample = () => write('k.tar', execFileSync('tar', ['c', '-C', cwd, write('a.txt', 'a')]));
const clip = () => makeClip(join(cwd, 'a.mp4'), '', { frames: 2 });

testLimits({
  'a line of a list': [
    [() => `cat ${oneSample()} -o out.tar --exclude-keys ${write('keys', 'k'.repeat(MIB))}`, 0],
    [() => `cat -o out.tar -T ${write('list', 'k'.repeat(3 * MIB))}`, 2, /more than 1 MiB/],
  ],
  'the side of a frame': [
    [() => `frames ${clip()} -o wide --size 16383x64`, 0],
    [() => `frames ${clip()} -o tall --short-side 16383`, 1, /limit is 16383/],
  ],
  tasks: [
    [() => `frames ${clip()} -o many --tasks 100000 --dry-run`, 0],
    [() => `frames ${clip()} -o many --tasks 100001`, 2, /from 1 to 100000/],
  ],
  'a manifest line': [
    [() => manifest(64 * MIB - 10), 1, /missing +1/],
    [() => manifest(64 * MIB + 10), 2, /64 MiB/],
  ],
});

/** A tar of one sample whose members have 7 MiB each. */
function hugeSample(members) {
  const path = join(cwd, 'huge.tar');
  writeFileSync(join(cwd, 'k.bin'), Buffer.alloc(7 * MIB));
  const names = Array.from({ length: members }, (_, i) => `k.${i}.bin`);
  for (const name of names) symlinkSync('k.bin', join(cwd, name));
  execFileSync('tar', ['-chf', path, '--hard-dereference', ...names], { cwd });
  for (const name of names) rmSync(join(cwd, name));
  return path;
}

function entries(count) {
  execFileSync('sh', ['-c', `seq ${count} | sed 's/.*/{"id":&}/' > many.jsonl`], { cwd });
  return '-o audited --manifest many.jsonl';
}

function shards(count) {
  mkdirSync(join(cwd, 'shards/shard_0000'), { recursive: true });
  return `lerobot merge --shards-dir shards --num-shards ${count} -o merged`;
}

/** These take minutes, so they belong to the longer run. */
const LARGE_LIMITS = {
  'names from a brace pattern': [
    [() => 'cat pipe:x{1..1000000} -o out.tar --dry-run', 0],
    [() => 'cat pipe:x{0..1000000} -o out.tar', 2, /more than 1000000 names/],
  ],
  'the entries of a manifest': [
    [() => `audit ${entries(16_000_000)}`, 1, /missing +16,000,000/],
    [() => `fanout ${entries(16_000_000)} --workers 2 --stagger 0 -- false {chunk_manifest}`, 1, /stopped early/],
    [() => `audit ${entries(16_000_001)}`, 2, /more than 16,000,000 entries/],
  ],
  "a sample's size": [
    [() => `cat ${hugeSample(146)} -o out.tar`, 0],
    [() => `cat ${hugeSample(147)} -o out.tar`, 1, /more than 1 GiB/],
  ],
  '--num-shards': [
    [() => shards(100_000), 2, /and 99000 more/],
    [() => shards(100_001), 2, /from 1 to 100000/],
  ],
};

if (process.env.FUZZ_SCALE >= 5) testLimits(LARGE_LIMITS);
