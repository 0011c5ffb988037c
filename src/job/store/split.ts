import { siftDown } from '../../io/heap.js';

/** Splits items so that the tasks' sums are even. Gives each task's indexes, the most costly first. */
export function splitByCost(costs: ArrayLike<number>, tasks: number): number[][] {
  const order = Uint32Array.from({ length: costs.length }, (_, index) => index).sort(
    (a, b) => costs[b] - costs[a] || a - b,
  );
  const shares = Array.from({ length: tasks }, (): number[] => []);
  const loads = new Float64Array(tasks);
  // A binary heap of tasks, the least loaded on top. Ties go to the emptier task, so free items spread out too.
  const heap = [...shares.keys()];
  const isLighter = (a: number, b: number): boolean =>
    (loads[a] - loads[b] || shares[a].length - shares[b].length || a - b) < 0;
  for (const index of order) {
    const task = heap[0];
    shares[task].push(index);
    loads[task] += costs[index];
    siftDown(heap, isLighter);
  }
  return shares;
}
