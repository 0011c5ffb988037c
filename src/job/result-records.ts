// The results of an item that makes many, such as the shards of a shuffle. Their records let the item resume midway.
// Each is a file of its own, `parts/<id>.json`, which any task may write and which outlasts the plan.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { listFolder, readJson, writeDurably } from '../io/files.js';
import type { Destination } from '../io/locations/location.js';
import { paths } from './folder.js';
import { fromStored, type Stored, toStored } from './format.js';
import { NOT_OURS, publish, type Publisher, type ResultSlot } from './results.js';

export interface ResultRecord<Result> {
  /** Of the inputs that the result was made from. Absent if it is ours but must be redone. */
  version?: string;
  result?: Result;
  /** The job may replace what is there, but did not write it. */
  isForeign?: boolean;
}

export class ResultRecords<Result> {
  private readonly folder: string;

  constructor(jobFolder: string) {
    this.folder = paths.resultRecords(jobFolder);
  }

  ids(): number[] {
    return listFolder(this.folder).flatMap((name) => (/^\d+\.json$/.test(name) ? [parseInt(name, 10)] : []));
  }

  read(id: number): ResultRecord<Result> | undefined {
    const stored = readJson<Stored<ResultRecord<Result>>>(this.pathOf(id));
    return stored && fromStored(stored);
  }

  /** The recorded result; with `version`, only if it was made from that. */
  find(id: number, version?: string): Result | undefined {
    const record = this.read(id);
    return record?.version === (version ?? record?.version) ? record?.result : undefined;
  }

  /** The result no longer counts as done. */
  forget(id: number): void {
    const record = this.read(id);
    this.write(id, { isForeign: record ? record.isForeign : true });
  }

  remove(id: number): void {
    rmSync(this.pathOf(id), { force: true });
  }

  slot(id: number, place: Destination): ResultSlot {
    return { place, conflict: () => (this.read(id) ? undefined : NOT_OURS), takeOver: () => this.forget(id) };
  }

  publish(
    id: number,
    place: Destination,
    built: string,
    record: ResultRecord<Result>,
    publisher: Publisher,
  ): Promise<void> {
    publisher.assertClaim();
    // A place that cannot be looked at may be left with half a result.
    if (place.exists() === undefined) this.write(id, {});
    return publish(this.slot(id, place), built, () => this.write(id, record, publisher.fsync), publisher);
  }

  private write(id: number, record: ResultRecord<Result>, flush = false): void {
    mkdirSync(this.folder, { recursive: true });
    writeDurably(this.pathOf(id), JSON.stringify(toStored(record)), { flush });
  }

  private pathOf(id: number): string {
    return join(this.folder, `${id}.json`);
  }
}
