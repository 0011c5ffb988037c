// What the check of one dataset finds.
import { relative } from 'node:path';
import { describeError, errorCode } from '../../io/errors.js';
import { blameInput, faultOf } from '../../io/faults.js';

/** How many like findings are shown, since one cause often shows in every episode. */
const MAX_OF_A_KIND = 3;

/** An error stops a merge. A warning misleads the loader, and a merge mends it. A note does no harm. */
type Severity = 'error' | 'warning' | 'note';

/** Adds a finding about one file. */
export type Report = (severity: Severity, message: string) => void;

export interface Finding {
  message: string;
  /** A note with a code holds for a merge's output too, so the merge warns of it. */
  code?: 'no-statistics' | 'passed-on';
  /** The key of the feature that it concerns. */
  feature?: string;
}

export class Findings {
  private readonly kinds = new Map<string, { severity: Severity; shown: Finding[]; count: number }>();

  constructor(
    private readonly root: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  add(severity: Severity, path: string, message: string, tags?: Omit<Finding, 'message'>): void {
    const name = relative(this.root, path);
    const key = `${name} ${message}`.replace(/\d[\d.e-]*/g, '');
    if (!this.kinds.has(key)) this.kinds.set(key, { severity, shown: [], count: 0 });
    const kind = this.kinds.get(key)!;
    if (kind.count++ < MAX_OF_A_KIND) kind.shown.push({ ...tags, message: `${name}: ${message}` });
  }

  addAll(other: Findings): void {
    for (const [key, kind] of other.kinds) this.kinds.set(key, kind);
  }

  /** Reads one file. If that fails, it is a finding, and this gives undefined. */
  async reading<T>(path: string, read: () => Promise<T> | T, severity: Severity = 'error'): Promise<T | undefined> {
    try {
      return await read();
    } catch (error) {
      this.signal?.throwIfAborted();
      // Running out of files or memory says nothing about the dataset.
      if ((error as NodeJS.ErrnoException).syscall && faultOf(blameInput(error)).blame === 'machine') throw error;
      this.add(severity, path, errorCode(error) === 'ENOENT' ? 'it is missing' : describeError(error));
      return undefined;
    }
  }

  list(wanted: Severity): Finding[] {
    return [...this.kinds.values()]
      .filter(({ severity }) => severity === wanted)
      .flatMap(({ shown, count }) => {
        const last = shown.at(-1)!;
        const more = count - shown.length;
        return more > 0 ? shown.with(-1, { ...last, message: `${last.message} (and ${more} more like it)` }) : shown;
      });
  }
}
