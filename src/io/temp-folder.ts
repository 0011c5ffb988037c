import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { removeTree } from './files.js';
import { ownTemporary } from './sink.js';

/** A hidden folder for temporary files. It is made only if a file is asked for. */
export class TempFolder {
  /** How many names it has given. */
  files = 0;
  private path: string | undefined;

  constructor(readonly parent: string) {}

  /** An unused name. */
  readonly newFile = (): string => {
    if (this.path === undefined) {
      const path = ownTemporary(this.parent, 'shardmill');
      mkdirSync(path, { recursive: true });
      this.path = path;
    }
    return join(this.path, String(this.files++));
  };

  async remove(): Promise<void> {
    if (this.path !== undefined) await removeTree(this.path);
  }
}
