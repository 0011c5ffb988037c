import { join } from 'node:path';
import { makeClip } from '../helpers/clips.js';
import { tarOf } from '../helpers/tars.js';
import { cwd, MIB, testLimits, write } from './limits.js';

const pax = async (bytes) =>
  `ls ${write('pax.tar', await tarOf([['a.txt', '', { pax: { comment: 'c'.repeat(bytes) } }]]))}`;
const clip = () => makeClip(join(cwd, 'a.mp4'), '', { frames: 2 });

testLimits({
  'brace groups': [
    [() => `cat pipe:x${'{1..1}'.repeat(100)} -o out.tar --dry-run`, 0],
    [() => `cat ${'{a,b}'.repeat(101)} -o out.tar`, 2, /100 brace groups/],
  ],
  'a header extension': [
    [() => pax(MIB - 100), 0],
    [() => pax(MIB), 1, /limit is 1 MiB/],
  ],
  'a line of a list': [
    [() => `cat ${write('k.tar', Buffer.alloc(1024))} -o out.tar --keys ${write('keys', 'k'.repeat(MIB))}`, 0],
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
});
