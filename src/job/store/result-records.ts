// The results of an item that makes many, such as the shards of a shuffle. Their records let the item resume midway.
// Each is a file of its own, `parts/<id>.json`, which any task may write and which outlasts the plan.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../../io/errors.js';
import { listFolder, readJson, writeDurably } from '../../io/fs/files.js';
import type { Destination } from '../../io/locations/location.js';
import { paths } from './folder.js';
import { NOT_OURS, publish, type Publisher, type Recorder, type ResultSlot } from '../run/results.js';

/** A number, or a word that starts with a letter. */
type Id = number | string;

interface ResultRecord<Result, Notes = never> {
  /** The version of the inputs that the result was made from. Absent if it is ours but must be redone. */
  version?: string;
  result?: Result;
  /** What the kind wants to remember besides. */
  notes?: Notes;
  /** The version that a bucket gave it. */
  stored?: string;
  /** The job may replace what is there, but did not write it. */
  isForeign?: boolean;
}

export class ResultRecords<Result, Notes = never> {
  private readonly folder: string;

  constructor(jobFolder: string) {
    this.folder = paths.resultRecords(jobFolder);
  }

  get count(): number {
    return listFolder(this.folder).filter((name) => name.endsWith('.json')).length;
  }

  /** The ids that are numbers. */
  ids(): number[] {
    return listFolder(this.folder).flatMap((name) => (/^\d+\.json$/.test(name) ? [parseInt(name, 10)] : []));
  }

  read(id: Id): ResultRecord<Result, Notes> | undefined {
    return readJson(this.pathOf(id));
  }

  /** The recorded result; with `version`, only if it was made from that. */
  find(id: Id, version?: string): Result | undefined {
    const record = this.read(id);
    return record?.version === (version ?? record?.version) ? record?.result : undefined;
  }

  /** The result no longer counts as done. */
  forget(id: Id): void {
    const record = this.read(id);
    this.write(id, { isForeign: record ? record.isForeign : true });
  }

  remove(id: Id): void {
    rmSync(this.pathOf(id), { force: true });
  }

  slot(id: Id, place: Destination): ResultSlot {
    return { place, conflict: () => (this.read(id) ? undefined : NOT_OURS), takeOver: () => this.forget(id) };
  }

  publish(
    id: Id,
    place: Destination,
    built: string,
    record: ResultRecord<Result, Notes>,
    publisher: Publisher,
  ): Promise<void> {
    const recorder: Recorder = {
      reserve: () => this.write(id, { notes: record.notes }),
      record: (stored) => this.write(id, { ...record, stored }, publisher.fsync),
    };
    return publish(this.slot(id, place), built, recorder, publisher);
  }

  /** Gives false if there is a record already. */
  create(id: Id, record: ResultRecord<Result, Notes>): boolean {
    mkdirSync(this.folder, { recursive: true });
    try {
      writeFileSync(this.pathOf(id), JSON.stringify(record), { flag: 'wx' });
      return true;
    } catch (error) {
      if (errorCode(error) !== 'EEXIST') throw error;
      return false;
    }
  }

  write(id: Id, record: ResultRecord<Result, Notes>, flush = false): void {
    mkdirSync(this.folder, { recursive: true });
    writeDurably(this.pathOf(id), JSON.stringify(record), { flush });
  }

  private pathOf(id: Id): string {
    return join(this.folder, `${id}.json`);
  }
}
