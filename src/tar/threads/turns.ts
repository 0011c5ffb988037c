// Steps that run side by side, and whose results are taken in order.

/**
 * Starts steps in order, while fewer than `lanes` run and their cores are fewer than `cores`. After a failure it starts
 * no more, so the results must be taken in order. `stop` ends those that run, and waits for them.
 */
export function startInTurn<Step extends { cores: number }, Result>(
  steps: readonly Step[],
  lanes: number,
  cores: number,
  run: (step: Step, signal: AbortSignal, index: number) => Promise<Result>,
): { results: Promise<Result>[]; stop(): Promise<void> } {
  const running = new Map<Promise<unknown>, AbortController>();
  const starters: ((result: Promise<Result>) => void)[] = [];
  const results = steps.map(() => new Promise<Result>((start) => starters.push(start)));
  for (const result of results) result.catch(() => undefined); // thrown when it is its turn
  let next = 0;
  let busy = 0;
  const fill = (): void => {
    for (; next < steps.length && running.size < lanes && busy < cores; next++) {
      const step = steps[next];
      const stopping = new AbortController();
      const result = run(step, stopping.signal, next);
      const ended: Promise<unknown> = result
        .catch(() => (next = steps.length))
        .then(() => {
          running.delete(ended);
          busy -= step.cores;
          fill();
        });
      running.set(ended, stopping);
      busy += step.cores;
      starters[next](result);
    }
  };
  fill();
  return {
    results,
    async stop(): Promise<void> {
      next = steps.length;
      const never = Promise.reject(new Error('the step was not started'));
      never.catch(() => undefined);
      for (const start of starters) start(never);
      for (const stopping of running.values()) stopping.abort();
      await Promise.all(running.keys());
    },
  };
}

interface Queue<T> {
  values: { value: T; bytes: number; release: () => void }[];
  isOver?: boolean;
  wake?: () => void;
}

/** Holds what each step hands on until it is that step's turn. Once it is full, a step waits until its value is taken. */
export class Relay<T> {
  private readonly queues: Queue<T>[] = [];
  private bytes = 0;

  constructor(private readonly mostBytes: number) {}

  put(step: number, value: T, bytes: number): Promise<void> {
    const queue = this.queueOf(step);
    return new Promise((release) => {
      queue.values.push({ value, bytes, release });
      queue.wake?.();
      if ((this.bytes += bytes) <= this.mostBytes) release();
    });
  }

  end(step: number): void {
    Object.assign(this.queueOf(step), { isOver: true }).wake?.();
  }

  async *take(step: number): AsyncGenerator<T> {
    const queue = this.queueOf(step);
    while (queue.values.length > 0 || !queue.isOver) {
      const first = queue.values.shift();
      if (!first) await new Promise<void>((wake) => (queue.wake = wake));
      else {
        this.bytes -= first.bytes;
        first.release();
        yield first.value;
      }
    }
  }

  private queueOf(step: number): Queue<T> {
    return (this.queues[step] ??= { values: [] });
  }
}
