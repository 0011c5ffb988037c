// How the search for duplicates grows with the number of shots. Each size runs in a process of its own, for its memory.
import { formatTable } from '../dist/src/view/format.js';
import { benchFile, execute } from './harness.js';

export default async function benchDuplicates() {
  const rows = [];
  for (const count of [100_000, 1_000_000]) {
    const printed = await execute([process.execPath, benchFile('made-up-hashes.js'), String(count)]);
    const { seconds, megabytes, kinds, wrong } = JSON.parse(printed);
    const shares = [kinds.other, kinds.studio, kinds.intro].map(
      ({ found, copies }) => `${((100 * found) / copies).toFixed(1)}%`,
    );
    rows.push([count.toLocaleString('en-US'), `${seconds.toFixed(1)} s`, `${megabytes} MB`, ...shares, String(wrong)]);
  }
  const header = ['shots', 'time', 'peak memory', 'copies found', 'in the studio', 'of the intro', 'false'];
  console.log(
    `\nDuplicates among made-up hashes: a tenth each are one studio, black, and one intro\n${formatTable([header, ...rows])}`,
  );
}
