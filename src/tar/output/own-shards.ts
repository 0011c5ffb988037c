// Keeps a job's own shards out of its inputs.
import { realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { ifExists } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import type { Found } from '../../io/locations/location.js';
import { recordsOf } from '../../job/store/folder.js';
import { readLaunch } from '../../job/store/launch.js';
import { openJob } from '../../job/store/open.js';
import { ResultRecords } from '../../job/store/result-records.js';
import { type Output, shardPlace } from './names.js';

/**
 * Gives a test for the shards that this same command wrote earlier, since the output may lie below an input folder. To
 * any other command those shards are inputs, which must not be overwritten.
 */
export function ownShardFilter(jobFolder: string, output: Output, inputs: unknown): (found: Found) => boolean {
  const job = openJob(jobFolder);
  if (!job || !isDeepStrictEqual(readLaunch(recordsOf(job)).inputs, JSON.parse(JSON.stringify(inputs))))
    return () => false;
  const records = new ResultRecords(recordsOf(job));
  const own = locate(output.name).isPlace() ? records.ids().filter((shard) => !records.read(shard)?.isForeign) : [];
  const places = new Set(own.map((shard) => shardPlace(output, shard).name));
  const folders = [...new Set([...places].map((name) => dirname(name)))].filter((folder) => isAbsolute(folder));
  return ({ location: { name, path }, treePath }) => {
    if (treePath === '' || path === undefined) return treePath !== '' && places.has(name);
    return folders.some(
      (folder) =>
        places.has(join(folder, basename(name))) &&
        realpathSync(dirname(path)) === ifExists(() => realpathSync(folder)),
    );
  };
}
