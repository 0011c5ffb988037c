// What the check of one dataset finds.
import { relative } from 'node:path';
import { describeError, errorCode } from '../io/errors.js';

/** One cause often shows in every episode. */
const MAX_OF_A_KIND = 3;

/** `broken` stops a merge. `flawed` misleads the loader, and a merge mends or passes it. `odd` does no harm. */
export type Severity = 'broken' | 'flawed' | 'odd';

export class Findings {
  private readonly kinds = new Map<string, { severity: Severity; messages: string[]; count: number }>();

  constructor(
    private readonly root: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  add(severity: Severity, path: string, message: string): void {
    const name = relative(this.root, path);
    const key = `${name} ${message}`.replace(/\d[\d.e-]*/g, '');
    if (!this.kinds.has(key)) this.kinds.set(key, { severity, messages: [], count: 0 });
    const kind = this.kinds.get(key)!;
    if (kind.count++ < MAX_OF_A_KIND) kind.messages.push(`${name}: ${message}`);
  }

  /** Reads one file. If that fails, it is a finding, and this gives undefined. */
  async reading<T>(path: string, read: () => Promise<T> | T, severity: Severity = 'broken'): Promise<T | undefined> {
    try {
      return await read();
    } catch (error) {
      this.signal?.throwIfAborted();
      if (errorCode(error) === 'EMFILE') throw error; // that says nothing about the dataset
      this.add(severity, path, errorCode(error) === 'ENOENT' ? 'it is missing' : describeError(error));
      return undefined;
    }
  }

  list(wanted: Severity): string[] {
    return [...this.kinds.values()]
      .filter(({ severity }) => severity === wanted)
      .flatMap(({ messages, count }) =>
        count > messages.length
          ? messages.with(-1, `${messages.at(-1)} (and ${count - messages.length} more like it)`)
          : messages,
      );
  }
}
