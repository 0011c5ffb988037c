// A pool's transport over helper processes, for native code that may crash or hang. Each has one task at a time, so a
// crash fails no other task.
import { fileURLToPath } from 'node:url';
import { type Child, readTail, startChild } from '../process/child.js';
import { INHERITED_FLAGS } from '../process/node-flags.js';
import { type ChildFailure, describeChildFailure, type Fault } from '../faults.js';
import type { HelperOptions, Transport } from './pool.js';
import type { HelperMessage, Reply, Task } from './serve.js';

const EXIT_WAIT_MS = 3000;
const CRASHES: (string | undefined)[] = ['SIGSEGV', 'SIGBUS', 'SIGABRT', 'SIGFPE', 'SIGILL', 'SIGTRAP'];
// glibc would hand each frame-sized block back to the kernel, and fault it in again page by page for the next frame.
export const KEEP_MEMORY = { MALLOC_MMAP_THRESHOLD_: String(32 << 20), MALLOC_TRIM_THRESHOLD_: String(256 << 20) };
const STARTER = fileURLToPath(new URL('../../../../bin/start.cjs', import.meta.url));

class Helper {
  isAlive = true;
  private readonly child: Child;
  private readonly ended: Promise<{ lost: Fault }>;
  private onMessage: ((message: HelperMessage) => void) | undefined;
  private hasStalled = false;
  private stallSeconds = 0;

  constructor(readonly entry: URL) {
    // Extra certificates double the start of Node, and a helper makes no connection.
    const env = { ...KEEP_MEMORY, ...process.env, NODE_EXTRA_CA_CERTS: undefined };
    this.child = startChild(process.execPath, [...INHERITED_FLAGS, STARTER, fileURLToPath(entry)], {
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      serialization: 'advanced',
      env,
    });
    this.child.process.on('message', (message: HelperMessage) => this.onMessage?.(message));
    this.ended = Promise.all([this.child.ended, readTail(this.child.process.stderr)]).then(([failure, complaint]) => {
      this.isAlive = false;
      return { lost: this.explain(failure ?? { status: 0 }, complaint) };
    });
  }

  setUp(settings: { stallSeconds: number }): this {
    this.stallSeconds = settings.stallSeconds;
    this.child.process.send?.(settings, () => undefined);
    return this;
  }

  async run(task: Task): Promise<Reply | { lost: Fault }> {
    const timer = setTimeout(() => {
      this.hasStalled = true;
      this.child.kill();
    }, this.stallSeconds * 1000);
    const reply = new Promise<Reply>((resolve) => {
      this.onMessage = (message): void => (message === 'progress' ? void timer.refresh() : resolve(message));
    });
    this.child.process.send?.(task, () => undefined); // if that fails, it has ended
    return Promise.race([reply, this.ended]).finally(() => clearTimeout(timer));
  }

  /** An idle helper leaves by itself, which lets it write a profile. */
  async stop(isIdle: boolean): Promise<void> {
    const timer = setTimeout(() => this.child.kill(), isIdle ? EXIT_WAIT_MS : 0);
    if (isIdle && this.child.process.connected) this.child.process.disconnect();
    await this.ended;
    clearTimeout(timer);
  }

  private explain(child: ChildFailure, complaint: string): Fault {
    if (this.hasStalled)
      return { blame: 'input', message: `the decoder made no progress for ${this.stallSeconds} s and was killed` };
    const lastWords = /^\w*Error\b.*/m.exec(complaint)?.[0] ?? complaint.trim().split('\n').at(-1);
    const message = `the decoder ${describeChildFailure(child)}${lastWords ? `: ${lastWords}` : ''}`;
    return { blame: CRASHES.includes(child.signal) ? 'input' : 'machine', message, child };
  }
}

const spares = new Set<Helper>();

/** Starts helpers for a pool that `action` is likely to make, so that they load while it does. */
export async function withSpareHelpers<T>(entry: URL, count: number, action: () => Promise<T>): Promise<T> {
  const started = Array.from({ length: count }, () => new Helper(entry));
  for (const helper of started) spares.add(helper);
  try {
    return await action();
  } finally {
    await Promise.all(started.filter((helper) => spares.delete(helper)).map((helper) => helper.stop(false)));
  }
}

export function startHelpers(entry: URL, { most, atOnce = most, settings }: HelperOptions): Transport {
  const hire = (): Helper => {
    const spare = [...spares].find((helper) => helper.entry.href === entry.href);
    if (spare) spares.delete(spare);
    return (spare ?? new Helper(entry)).setUp(settings);
  };
  const idle = Array.from({ length: atOnce }, hire);
  const busy = new Set<Helper>();
  let isClosed = false;
  const runOn = async (helper: Helper, task: Task): ReturnType<Helper['run']> => {
    busy.add(helper);
    const reply = await helper.run(task);
    busy.delete(helper);
    if (helper.isAlive) idle.push(helper);
    return reply;
  };
  return {
    /** If the helper dies or stalls, an earlier task or the machine may be the cause, so a new one tries once more. */
    async send(task): Promise<Reply> {
      let reply = await runOn(idle.pop() ?? hire(), task);
      if ('lost' in reply && isClosed) throw new Error('the pool is closed');
      if ('lost' in reply) reply = await runOn(hire(), task);
      return 'lost' in reply ? { fault: reply.lost } : reply;
    },
    async close(): Promise<void> {
      isClosed = true;
      await Promise.all([...idle, ...busy].map((helper) => helper.stop(!busy.has(helper))));
    },
  };
}
