/** Gives the least busy of `started`, after adding one if all are busy and there may be more. The caller must lower its `load` again. */
export function takeLeastBusy<T extends { load: number }>(started: T[], most: number, start: () => T): T {
  if (started.length < most && started.every(({ load }) => load > 0)) started.push(start());
  const taken = started.reduce((best, other) => (other.load < best.load ? other : best));
  taken.load++;
  return taken;
}
