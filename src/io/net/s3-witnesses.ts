// Whether an object alone is refused. S3 says "AccessDenied" as well when it refuses everything, so the proof is a
// witness: a neighbour of the same kind that can be read now.
import { posix } from 'node:path';
import { folderOfKey } from '../locations/store.js';

const MAX_KEPT = 256;
const MAX_PROBES = 32;

function keep(keys: Set<string>, key: string): void {
  keys.delete(key);
  if (keys.add(key).size > MAX_KEPT) keys.delete(keys.values().next().value!);
}

export class Witnesses {
  /** The latest keys that were asked for, which are all that is known of a bucket that may not be listed. */
  private readonly asked = new Set<string>();
  private readonly answered = new Set<string>();

  /** `listSome` gives some of the keys below a folder, and none if that is not allowed. */
  constructor(
    private readonly canRead: (key: string) => Promise<boolean>,
    private readonly listSome: (folder: string) => Promise<string[]>,
  ) {}

  async watch<T>(key: string, request: () => Promise<T>): Promise<T> {
    keep(this.asked, key);
    const result = await request();
    keep(this.answered, key);
    return result;
  }

  /** It looks in the nearest folder that has any neighbours, since rights are commonly given by prefix. */
  async isAlone(key: string): Promise<boolean> {
    for (let folder = folderOfKey(key); ; folder = folderOfKey(folder.slice(0, -1))) {
      const neighbours = (keys: Iterable<string>): string[] =>
        [...new Set(keys)].filter(
          (other) =>
            other !== key &&
            other.startsWith(folder) &&
            !other.endsWith('/') &&
            posix.extname(other) === posix.extname(key),
        );
      if (await this.canReadAny(neighbours(this.answered).slice(-2))) return true;
      const listed = await this.listSome(folder);
      const others = neighbours([...this.answered, ...this.asked, ...listed]);
      if (others.length > 0 || folder === '') {
        const step = Math.ceil(others.length / MAX_PROBES);
        return this.canReadAny(others.filter((_, i) => i % step === 0));
      }
    }
  }

  private async canReadAny(keys: readonly string[]): Promise<boolean> {
    for (const key of keys) {
      if (!(await this.canRead(key))) continue;
      keep(this.answered, key);
      return true;
    }
    return false;
  }
}
