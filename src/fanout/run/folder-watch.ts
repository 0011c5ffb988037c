// Follows the files that appear in the output folder, and tells which were renamed into place.
import { existsSync, type FSWatcher, lstatSync, watch } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Entries, entriesWhere } from '../manifest/entries.js';
import type { Outputs } from '../outputs.js';

/** The kernel queues 16,384 events and then drops some, so a burst near that size may be incomplete. */
const MAX_BURST = 8000;
const UNSEEN = 0;
const APPEARED = 1;
const WRITTEN = 2;

export class FolderWatch {
  /** The last event of each entry. Linux reports each write, so a file that appears with content and no write was renamed. */
  private readonly states: Uint8Array;
  private watcher: FSWatcher | undefined;
  private burst = 0;

  constructor(private readonly outputs: Outputs) {
    this.states = new Uint8Array(outputs.manifest.ids.length);
  }

  start(onEntry: (entry: number) => void): void {
    try {
      this.watcher = watch(this.outputs.folder, (event, name) => {
        if (this.burst++ === 0) setImmediate(() => this.endBurst());
        const entry = this.outputs.entryNamed(name ?? '');
        if (entry === undefined) return;
        this.states[entry] = event !== 'rename' ? WRITTEN : existsSync(this.outputs.pathOf(entry)) ? APPEARED : UNSEEN;
        onEntry(entry);
      }).on('error', () => this.close());
    } catch {
      // The system is out of watches. Progress is then found by looking, and no file counts as renamed.
    }
  }

  close(): void {
    this.watcher?.close();
    this.states.fill(UNSEEN);
  }

  /** Leaves out the entries whose files were renamed into place. */
  async withoutRenamed(entries: Entries): Promise<Entries> {
    if (process.platform !== 'linux' || entries.length === 0) return entries;
    for (let turn = 0; turn < 3; turn++) await nextTurn(); // lets the queued events arrive
    return entriesWhere(entries, (entry) => this.states[entry] !== APPEARED || this.isLinked(entry));
  }

  /** Whether the output is a link. That is no rename, since writes under its other name are not reported. */
  private isLinked(entry: number): boolean {
    const stats = lstatSync(this.outputs.pathOf(entry), { throwIfNoEntry: false });
    return !stats?.isFile() || stats.nlink > 1;
  }

  private endBurst(): void {
    if (this.burst > MAX_BURST) this.states.fill(UNSEEN);
    this.burst = 0;
  }
}
