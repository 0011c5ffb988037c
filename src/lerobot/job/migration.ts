// Job format 1 named a merge's finished files by hashes in which a file's version was spelled `stamp`.
import { shortHash } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { MergePlan } from '../merge/plan.js';
import { versionOfFile } from './build.js';

/** Lets a half-done merge keep those files. */
export function rehashFinishedFiles(jobFolder: string, { videos, data, episodes }: MergePlan): void {
  const records = new ResultRecords<number>(jobFolder);
  for (const [id, [name, own]] of [...videos, ...data, ...episodes].entries()) {
    const result = records.find(id, shortHash(JSON.stringify([name, own]).replaceAll('"version":', '"stamp":')));
    if (result !== undefined) records.write(id, { version: versionOfFile(name, own), result });
  }
}
