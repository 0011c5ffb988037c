// The tables of --against: other sets, whose shots ours may repeat.
import { describeError, RefusedError } from '../../io/errors.js';
import { concerning } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import { openTable, rowsOf } from '../../table/index.js';
import { findColumn, type Row, textOf } from '../../table/row.js';
import { DuplicateFinder } from './duplicates.js';

const COLUMNS = ['id', 'hash'];
/** A part may overrun --max-seconds by the rounding of its times. */
const SLACK_SECONDS = 0.05;

/** Under this --max-seconds, a part may be too short to be found within its shot. */
const FOUND_SECONDS = 4;

/** Such parts match only as wholes, so a table that was divided less would let its shots through. */
function assertDivided({ cells }: Row, maxSeconds: number): void {
  const [seconds, start, end] = ['duration', 'start_frame', 'end_frame'].map((name) => Number(textOf(cells[name])));
  if (seconds > maxSeconds + SLACK_SECONDS && end - start > 1)
    throw new Error(
      `it has a shot of ${seconds} s, whose parts would not match it; make it with --max-seconds ${maxSeconds} too`,
    );
}

function addRow({ number, cells, problem }: Row, finder: DuplicateFinder): string {
  try {
    if (problem) throw new Error(problem);
    const [id, hash] = COLUMNS.map((name) => textOf(cells[findColumn(Object.keys(cells), name) ?? name])?.trim());
    if (!id || !hash) throw new Error(`it has no ${id ? 'hash' : 'id'}; name a table that "shardmill shots" wrote`);
    finder.addOther(hash);
    return id;
  } catch (error) {
    throw concerning(`row ${number}`, error);
  }
}

/** Adds the table's hashes to `finder`, and gives their ids in blocks. */
async function* readAgainst(
  name: string,
  finder: DuplicateFinder,
  signal?: AbortSignal,
  maxSeconds = Infinity,
): AsyncGenerator<string[]> {
  const location = locate(name);
  let count = 0;
  try {
    const settings = { isKnownColumn: (column: string) => COLUMNS.includes(column.toLowerCase()), signal };
    for await (const rows of rowsOf(await openTable(location), settings)) {
      count += rows.length;
      if (maxSeconds < FOUND_SECONDS) for (const row of rows) assertDivided(row, maxSeconds);
      yield rows.map((row) => addRow(row, finder));
    }
    if (count === 0) throw new Error('it has no rows');
  } catch (error) {
    signal?.throwIfAborted();
    throw concerning(`--against ${location.label}`, error);
  }
}

/** Adds the shots of all the tables to `finder`, and gives their ids. */
export async function addAgainst(
  names: readonly string[],
  finder: DuplicateFinder,
  signal?: AbortSignal,
): Promise<string[]> {
  const all: string[] = [];
  for (const name of names)
    for await (const ids of readAgainst(name, finder, signal)) for (const id of ids) all.push(id);
  await finder.indexOthers(signal);
  return all;
}

/** Reads the whole table, since any row may be refused, and gives the name by which a task opens it. */
export async function checkAgainst(
  given: string,
  output: string,
  { signal, maxSeconds }: { signal?: AbortSignal; maxSeconds?: number },
): Promise<string> {
  const location = locate(given, process.cwd());
  const { name, label, path } = location;
  if (name === output) throw new RefusedError(`--against ${label} is the output, whose shots are compared anyway`);
  try {
    if (location.isStream || (path !== undefined && !(await location.info())))
      throw new Error(`--against ${label} must be a file or a URL, since it is read more than once`);
    const blocks = readAgainst(name, new DuplicateFinder(), signal, maxSeconds);
    while (!(await blocks.next()).done);
  } catch (error) {
    signal?.throwIfAborted();
    throw new RefusedError(describeError(error));
  }
  return name;
}

/** Undefined for a table whose server gives no version. */
export const versionsOfAgainst = (names: readonly string[] = []): Promise<(string | undefined)[]> =>
  Promise.all(names.map(async (name) => (await locate(name).info())?.version || undefined));
