// libav has one log for the whole process, and it is the only sign of some damage. A helper process decodes one video
// at a time, so every message is about that video.
import { Complaints } from '../complaints.js';
import type { Libav } from './binding.js';

const Level = { Error: 16, Warning: 24 };
const MARK = 'shardmill has read this far';

export class LibavLog {
  private complaints = new Complaints();
  private onMark: (() => void) | undefined;

  constructor(private readonly av: Libav) {
    av.Log.setCallback(
      (level, text) => {
        if (text === MARK) this.onMark?.();
        else this.complaints.add(level <= Level.Error ? 'error' : 'warning', text);
      },
      { maxLevel: Level.Warning },
    );
  }

  /** What was said since the last call. Messages arrive in order, but only when the event loop turns. */
  async take(): Promise<Complaints> {
    await new Promise<void>((resolve) => {
      this.onMark = resolve;
      this.av.Log.log(Level.Error, MARK);
    });
    const { complaints } = this;
    this.complaints = new Complaints();
    return complaints;
  }
}
