// Keeps an errand's news of its progress rare, since each is a message between threads.

const PROGRESS_MS = 250;

/** Gives a function that tells how many more samples are done, a few times a second. */
export function ticker(tell: (samples: number) => void): (done: number, isLast?: boolean) => void {
  let told = 0;
  let dueAt = performance.now() + PROGRESS_MS;
  return (done, isLast) => {
    if (done === told || (!isLast && performance.now() < dueAt)) return;
    dueAt = performance.now() + PROGRESS_MS;
    tell(done - told);
    told = done;
  };
}
