// Records for the results of an item that makes many, such as the shards of a shuffle. They let the item resume
// midway. Each is a file of its own, `parts/<id>.json`, which any task may write and which outlasts the plan.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { listFolder, readJson, rename, temporaryName } from '../io/files.js';

export interface Part<Result> {
  /** What the result was made from. Absent if it is ours but must be redone. */
  stamp?: string;
  result?: Result;
  /** The job may replace what is there, but did not write it. */
  isForeign?: boolean;
}

export class Parts<Result> {
  private readonly folder: string;

  constructor(jobFolder: string) {
    this.folder = join(jobFolder, 'parts');
  }

  ids(): number[] {
    return listFolder(this.folder).flatMap((name) => (/^\d+\.json$/.test(name) ? [parseInt(name, 10)] : []));
  }

  /** A record that cannot be read is as good as none. */
  read(id: number): Part<Result> | undefined {
    return readJson(this.pathOf(id));
  }

  write(id: number, part: Part<Result>, flush = false): void {
    fs.mkdirSync(this.folder, { recursive: true });
    const temporary = temporaryName(this.pathOf(id));
    fs.writeFileSync(temporary, JSON.stringify(part), { flush });
    rename(temporary, this.pathOf(id));
  }

  remove(id: number): void {
    fs.rmSync(this.pathOf(id), { force: true });
  }

  private pathOf(id: number): string {
    return join(this.folder, `${id}.json`);
  }
}
