// The limits that are quick to reach. limits.full.js has the others.
import { tarOf } from '../helpers/tars.js';
import { MIB, testLimits, write } from './limits.js';

const pax = async (bytes) =>
  `ls ${write('pax.tar', await tarOf([['a.txt', '', { pax: { comment: 'c'.repeat(bytes) } }]]))}`;

testLimits({
  'brace groups': [
    [() => `cat pipe:x${'{1..1}'.repeat(100)} -o out.tar --dry-run`, 0],
    [() => `cat ${'{a,b}'.repeat(101)} -o out.tar`, 2, /100 brace groups/],
  ],
  'a header extension': [
    [() => pax(MIB - 100), 0],
    [() => pax(MIB), 1, /limit is 1 MiB/],
  ],
});
