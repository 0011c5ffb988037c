// The results of an item that makes many, such as the shards of a shuffle. Their records let the item resume midway.
// Each is a file of its own, `parts/<id>.json`, which any task may write and which outlasts the plan.
import { mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../../io/errors.js';
import {
  fileVersion,
  listFolder,
  readJson,
  rename,
  statIfExists,
  temporaryName,
  writeDurably,
} from '../../io/fs/files.js';
import { flushEntries, flushToDiskAsync } from '../../io/fs/flush.js';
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

/** While a file replaces another, both are on record, and the one that is in place counts. */
type Stored<Result, Notes> = ResultRecord<Result, Notes> & {
  next?: { path: string; identity: string; record: ResultRecord<Result, Notes> };
};

function identityOf(path: string): string | undefined {
  const stats = statIfExists(path);
  return stats && `${stats.ino} ${fileVersion(stats)}`;
}

export class ResultRecords<Result, Notes = never> {
  private readonly folder: string;

  constructor(jobFolder: string) {
    this.folder = paths.resultRecords(jobFolder);
  }

  get count(): number {
    return this.names().length;
  }

  /** All ids, as text. */
  names(): string[] {
    return listFolder(this.folder).flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? []);
  }

  /** The ids that are numbers. */
  ids(): number[] {
    return listFolder(this.folder).flatMap((name) => (/^\d+\.json$/.test(name) ? [parseInt(name, 10)] : []));
  }

  read(id: Id): ResultRecord<Result, Notes> | undefined {
    const stored = readJson<Stored<Result, Notes>>(this.pathOf(id));
    if (!stored?.next) return stored;
    const { next, ...older } = stored;
    return identityOf(next.path) === next.identity ? next.record : older;
  }

  /** The recorded result; with `version`, only if it was made from that. */
  find(id: Id, version?: string): Result | undefined {
    const record = this.read(id);
    return record?.version === (version ?? record?.version) ? record?.result : undefined;
  }

  /** The result no longer counts as done. */
  forget(id: Id, flushes = true): void {
    const record = this.read(id);
    this.write(id, { isForeign: record ? record.isForeign : true }, flushes);
  }

  remove(id: Id): void {
    rmSync(this.pathOf(id), { force: true });
  }

  slot(id: Id, place: Destination): ResultSlot {
    return { place, conflict: () => (this.read(id) ? undefined : NOT_OURS), takeOver: () => this.forget(id, false) };
  }

  async publish(
    id: Id,
    place: Destination & { path?: string },
    built: string,
    record: ResultRecord<Result, Notes>,
    publisher: Publisher,
    notesMeanwhile = record.notes,
  ): Promise<void> {
    const { path } = place;
    const reserve = async (): Promise<string[]> => {
      const isSwapped = path !== undefined && statSync(built).isFile();
      const next = isSwapped ? { path, identity: identityOf(built)!, record } : undefined;
      await this.store(id, next ? { ...this.read(id), next } : { notes: notesMeanwhile }, publisher);
      return [];
    };
    let stored: string | undefined;
    const recorder: Recorder = { reserve, record: (version) => (stored = version) };
    await publish(this.slot(id, place), built, recorder, publisher);
    await this.store(id, { ...record, stored }, publisher);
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

  write(id: Id, record: ResultRecord<Result, Notes>, flushes = false): void {
    mkdirSync(this.folder, { recursive: true });
    writeDurably(this.pathOf(id), JSON.stringify(record), { flush: flushes });
  }

  /** `write`, for a run that goes on working while the disk does. */
  async store(id: Id, record: Stored<Result, Notes>, publisher: Publisher): Promise<void> {
    publisher.assertClaim();
    if (!publisher.fsync) return this.write(id, record, false);
    mkdirSync(this.folder, { recursive: true });
    const temporary = temporaryName(this.pathOf(id));
    try {
      writeFileSync(temporary, JSON.stringify(record));
      await flushToDiskAsync(temporary);
      publisher.assertClaim();
      rename(temporary, this.pathOf(id));
    } finally {
      rmSync(temporary, { force: true });
    }
    await flushEntries(this.folder);
  }

  private pathOf(id: Id): string {
    return join(this.folder, `${id}.json`);
  }
}
