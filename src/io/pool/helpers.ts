// A pool of helper processes, for native code that may crash or hang. Each has one task at a time, so it takes no
// other task with it.
import type { ChildProcess } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { type Child, readTail, startChild } from '../process/child.js';
import { type ChildFailure, describeChildFailure, type Fault, FaultError } from '../faults.js';
import type { Pool } from './threads.js';
import type { HelperMessage, Reply } from './serve.js';

export interface PoolSize {
  most: number;
  /** The others start when they are needed. */
  atOnce: number;
}

const EXIT_WAIT_MS = 3000;
const CRASHES: (string | undefined)[] = ['SIGSEGV', 'SIGBUS', 'SIGABRT', 'SIGFPE', 'SIGILL', 'SIGTRAP'];
// glibc would hand each frame-sized block back to the kernel, and fault it in again page by page for the next frame.
export const KEEP_MEMORY = { MALLOC_MMAP_THRESHOLD_: String(32 << 20), MALLOC_TRIM_THRESHOLD_: String(256 << 20) };
/** Native code does the work, so the optimizing compiler would take more time from it than it saves. */
const NODE_FLAGS = ['--no-opt', '--max-semi-space-size=4'];

class Helper {
  isAlive = true;
  private readonly child: Child;
  private readonly ended: Promise<{ lost: Fault }>;
  private onMessage: ((message: HelperMessage<unknown>) => void) | undefined;
  private hasStalled = false;
  private stallSeconds = 0;

  constructor(readonly entry: URL) {
    // Extra certificates double the start of Node, and a helper makes no connection.
    const env = { ...KEEP_MEMORY, ...process.env, NODE_EXTRA_CA_CERTS: undefined };
    const flags = [...process.execArgv.filter((flag) => /^--(cpu|heap)-prof/.test(flag)), ...NODE_FLAGS];
    this.child = startChild(process.execPath, [...flags, fileURLToPath(entry)], {
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      serialization: 'advanced',
      env,
    });
    this.process.on('message', (message: HelperMessage<unknown>) => this.onMessage?.(message));
    this.ended = Promise.all([this.child.ended, readTail(this.process.stderr)]).then(([failure, complaint]) => {
      this.isAlive = false;
      return { lost: this.explain(failure ?? { status: 0 }, complaint) };
    });
  }

  private get process(): ChildProcess {
    return this.child.process;
  }

  setUp(settings: { stallSeconds: number }): this {
    this.stallSeconds = settings.stallSeconds;
    this.process.send?.(settings, () => undefined);
    return this;
  }

  async run<Result>(task: unknown): Promise<Reply<Result> | { lost: Fault }> {
    const timer = setTimeout(() => {
      this.hasStalled = true;
      this.child.kill();
    }, this.stallSeconds * 1000);
    const reply = new Promise<Reply<Result>>((resolve) => {
      this.onMessage = (message): void =>
        message === 'progress' ? void timer.refresh() : resolve(message as Reply<Result>);
    });
    this.process.send?.(task as object, () => undefined); // if that fails, it has ended
    return Promise.race([reply, this.ended]).finally(() => clearTimeout(timer));
  }

  /** An idle helper leaves by itself, which lets it write a profile. */
  async stop(isIdle: boolean): Promise<void> {
    const timer = setTimeout(() => this.child.kill(), isIdle ? EXIT_WAIT_MS : 0);
    if (isIdle && this.process.connected) this.process.disconnect();
    await this.ended;
    clearTimeout(timer);
  }

  private explain(child: ChildFailure, complaint: string): Fault {
    if (this.hasStalled)
      return {
        blame: 'input',
        message: `the decoder made no progress for ${this.stallSeconds} s and was killed`,
      };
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

export class HelperPool<Task, Result> implements Pool<Task, Result> {
  private readonly idle: Helper[];
  private readonly busy = new Set<Helper>();
  private closing: Promise<void> | undefined;
  private readonly abort = (): void => void this.close();

  /** `entry` is a module that calls `serve`. */
  constructor(
    private readonly entry: URL,
    size: PoolSize,
    private readonly settings: { stallSeconds: number },
    private readonly signal: AbortSignal | undefined,
  ) {
    signal?.throwIfAborted();
    this.idle = Array.from({ length: size.atOnce }, () => this.hire());
    signal?.addEventListener('abort', this.abort);
  }

  /** If the helper dies or stalls, an earlier task or the machine may be the cause, so a new one tries once more. */
  async run(task: Task): Promise<Result> {
    for (let isFirst = true; ; isFirst = false) {
      if (this.closing) throw new Error('the pool is closed');
      const helper = (isFirst ? this.idle.pop() : undefined) ?? this.hire();
      this.busy.add(helper);
      const reply = await helper.run<Result>(task);
      this.busy.delete(helper);
      if (helper.isAlive) this.idle.push(helper);
      if ('result' in reply) return reply.result;
      if ('fault' in reply || !isFirst) throw new FaultError('fault' in reply ? reply.fault : reply.lost);
    }
  }

  close(): Promise<void> {
    this.signal?.removeEventListener('abort', this.abort);
    const stopAll = async (): Promise<void> => {
      await Promise.all([
        ...this.idle.map((helper) => helper.stop(true)),
        ...[...this.busy].map((helper) => helper.stop(false)),
      ]);
    };
    return (this.closing ??= stopAll());
  }

  private hire(): Helper {
    const spare = [...spares].find(({ entry }) => entry.href === this.entry.href);
    if (spare) spares.delete(spare);
    return (spare ?? new Helper(this.entry)).setUp(this.settings);
  }
}
