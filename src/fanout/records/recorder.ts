// One writer's records. An output is recorded as made only once it is on the disk, which happens beside the work.
import { dirname } from 'node:path';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import { errorCode } from '../../io/errors.js';
import { flushInGroup, flushToDiskAsync } from '../../io/fs/flush.js';
import type { Claimant } from '../../job/run/results.js';
import type { Outputs } from '../outputs.js';
import { STATE } from './ledger.js';
import { MARKS, RecordWriter } from './log.js';

const GROUP = 20_000;
const STATES = { started: STATE.started, replaced: STATE.replaced, forgotten: STATE.unknown };

interface RecorderSettings {
  jobFolder: string;
  node: string;
  /** The command's hash. */
  command: string;
  fsync: boolean;
  claimant: Claimant;
}

export class Recorder {
  private readonly writer: RecordWriter;
  private waiting: Uint32Array[] = [];
  private work: Promise<void> = Promise.resolve();

  /** It keeps `states` up to date. */
  constructor(
    private readonly outputs: Outputs,
    readonly states: Uint8Array,
    private readonly settings: RecorderSettings,
  ) {
    this.writer = new RecordWriter(settings.jobFolder, settings.node);
  }

  /** Returns at once. `drain` waits for the records, and throws if they could not be written. */
  made(entries: Uint32Array): void {
    for (const entry of entries) this.states[entry] = STATE.made;
    if (entries.length === 0 || this.waiting.push(entries) > 1) return;
    this.work = this.work.then(() => this.recordWaiting());
    this.work.catch(() => undefined);
  }

  /** Records that these entries' files do not count, or for `forgotten` that they have none. */
  async mark(entries: Uint32Array, state: keyof typeof STATES): Promise<void> {
    if (entries.length === 0) return;
    await (state === 'forgotten' ? this.forget(entries) : this.drain());
    this.settings.claimant.assertClaim();
    for (const entry of entries) {
      this.states[entry] = STATES[state];
      this.writer.add({ mark: MARKS[state], name: this.outputs.nameOf(entry) });
    }
    if (this.settings.fsync) this.writer.flush();
    else this.writer.write();
  }

  /** Takes these entries out of `states`, but writes no record. */
  async forget(entries: Uint32Array): Promise<void> {
    await this.drain();
    // A file that was set aside must not come back after a power cut, to be taken for a user's.
    const step = this.outputs.isFlat ? Infinity : GROUP;
    if (this.settings.fsync)
      for (let at = 0; at < entries.length; at += step) await this.flushFolders(entries.subarray(at, at + step));
    for (const entry of entries) this.states[entry] = STATE.unknown;
  }

  drain(): Promise<void> {
    return this.work;
  }

  /** Waits until every record is on the disk. */
  async close(): Promise<void> {
    await this.drain();
    if (this.settings.fsync) this.writer.flush();
  }

  private async recordWaiting(): Promise<void> {
    const lists = this.waiting;
    this.waiting = [];
    let group: number[] = [];
    for (const list of lists)
      for (const entry of list) {
        if (group.push(entry) < GROUP) continue;
        await this.record(group);
        group = [];
      }
    await this.record(group);
  }

  private async record(entries: readonly number[]): Promise<void> {
    const { outputs, writer } = this;
    const { fsync, command, claimant } = this.settings;
    if (fsync) {
      await flushInGroup(entries.map(outputs.pathOf));
      await this.flushFolders(entries);
    }
    claimant.assertClaim();
    for (const entry of entries)
      writer.add({ mark: MARKS.made, name: outputs.nameOf(entry), line: outputs.stampOf(entry), command });
    writer.write();
  }

  /** Flushes the entries of every folder on the way to these outputs. */
  private async flushFolders(entries: Iterable<number>): Promise<void> {
    const { folder, pathOf } = this.outputs;
    const folders = new Set([dirname(folder), folder]);
    for (const entry of this.outputs.isFlat ? [] : entries)
      for (let path = dirname(pathOf(entry)); !folders.has(path); path = dirname(path)) folders.add(path);
    await forEachLimited([...folders], FILE_CONCURRENCY, (path) =>
      flushToDiskAsync(path).catch((error: unknown) => {
        if (!['ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'EACCES'].includes(errorCode(error) ?? '')) throw error;
      }),
    );
  }
}
