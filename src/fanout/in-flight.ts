// While workers run, a note lists their outputs. One that stays says that shardmill itself was killed.
import { mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { listFolder, readJson } from '../io/files.js';

export const UNFINISHED =
  'its writer did not end well, so it may be cut; pass --check, or write to a temporary name and rename it';

interface Note {
  paths: string[];
  /** Files that have not changed after this time are older than the start. */
  since?: number;
  /** In place of `since`, in notes of the first release. */
  deaths?: { startedAt: number }[];
}

/** File systems keep coarse times, on clocks of their own. */
const CLOCK_SLACK_MS = 2000;

const notesFolder = (jobFolder: string): string => join(jobFolder, 'in-flight');

/** By the file system's clock, and 0 if there is no such file. */
export const changedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0;

/** Gives the function that removes it. */
export function writeNote(jobFolder: string, name: string, note: Note): () => void {
  const path = join(notesFolder(jobFolder), `${name}.json`);
  mkdirSync(notesFolder(jobFolder), { recursive: true });
  writeFileSync(path, JSON.stringify(note));
  return () => rmSync(path, { force: true });
}

/** The notes of one node, or of all, and the files that their workers have written. */
export function readNotes(jobFolder: string, name = ''): { notes: string[]; written: Set<string> } {
  const notes = listFolder(notesFolder(jobFolder))
    .filter((file) => file.startsWith(name))
    .map((file) => join(notesFolder(jobFolder), file));
  const written = notes.flatMap((note) => {
    const { paths = [], deaths, since = (deaths?.[0].startedAt ?? 0) - CLOCK_SLACK_MS } = readJson<Note>(note) ?? {};
    return paths.filter((path) => changedAt(path) > Math.max(0, since));
  });
  return { notes, written: new Set(written) };
}
