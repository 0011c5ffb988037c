// While workers that could rewrite finished outputs run, a note in the job folder lists those. A note that is left behind shows that shardmill was killed.
import { mkdirSync, realpathSync, rmSync, statSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { errorCode, ifExists } from '../../io/errors.js';
import { listFolder, readJson, writeDurably } from '../../io/fs/files.js';
import { recordsOf } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';

export const UNFINISHED =
  'its writer did not end well, so it may be cut; pass --check, or rename it into the top of the output folder as the last step';

interface Note {
  /** The output folder as seen from the job folder, so that both can be moved or reached through a link. */
  folder?: string;
  names: string[];
  /** A file whose last change is not after this time predates the workers. */
  since: number;
}

/** A file that a worker has written. */
interface Written {
  /** The output folder's real path. */
  folder: string;
  name: string;
}

const notesFolder = (jobFolder: string): string => join(jobFolder, 'in-flight');
export const realFolder = (folder: string): string | undefined => ifExists(() => realpathSync(folder));

/** When a file last changed, by the file system's clock. It is 0 if there is no such file. */
export function changedAt(path: string): number {
  try {
    return statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0;
  } catch (error) {
    if (['ENOTDIR', 'ENAMETOOLONG'].includes(errorCode(error) ?? '')) return 0;
    throw error;
  }
}

/** Writes a note, and gives the function that removes it. */
export function writeNote(
  jobFolder: string,
  title: string,
  output: string,
  names: string[],
  since: number,
): () => void {
  const path = join(notesFolder(jobFolder), `${title}.json`);
  mkdirSync(notesFolder(jobFolder), { recursive: true });
  const folder = relative(realpathSync(jobFolder), realpathSync(output));
  writeDurably(path, JSON.stringify({ folder, names, since } satisfies Note));
  return () => rmSync(path, { force: true });
}

/** The notes of one node, or of all, and the files that their workers have written. */
export function readNotes(jobFolder: string, output: string, node = ''): { notes: string[]; written: Written[] } {
  const files = listFolder(notesFolder(jobFolder)).filter((file) => file.startsWith(node) && file.endsWith('.json'));
  // `audit` and `status` do not migrate a job, so they may have to read a converted copy.
  const job = files.length > 0 ? openJob(jobFolder) : undefined;
  const notes = files.map((file) => join(notesFolder(job ? recordsOf(job) : jobFolder), file));
  const written = notes.flatMap((path) => {
    const { folder: noted, names = [], since = 0 } = readJson<Note>(path) ?? {};
    const folder = (noted && realFolder(resolve(realpathSync(jobFolder), noted))) || realFolder(output);
    return names.flatMap((name) =>
      folder && !name.startsWith('../') && changedAt(join(folder, name)) > Math.max(0, since) ? [{ folder, name }] : [],
    );
  });
  return { notes, written };
}

/** The entries that the notes put in doubt. */
export function doubtIn(
  jobFolder: string,
  outputs: { folder: string; nameOf: (entry: number) => string },
): (entry: number) => boolean {
  const real = realFolder(outputs.folder);
  const { written } = readNotes(jobFolder, outputs.folder);
  const names = new Set(written.flatMap(({ folder, name }) => (folder === real ? [name] : [])));
  return (entry) => names.size > 0 && names.has(outputs.nameOf(entry));
}
