/** Restores a binary min-heap whose first element was replaced or has grown. A sorted array is a valid heap. */
export function siftDown<T>(heap: T[], isLess: (a: T, b: T) => boolean): void {
  const moved = heap[0];
  let at = 0;
  for (let child = 1; child < heap.length; child = 2 * at + 1) {
    if (child + 1 < heap.length && isLess(heap[child + 1], heap[child])) child++;
    if (!isLess(heap[child], moved)) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = moved;
}
