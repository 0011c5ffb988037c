// A worker that dies may leave its last file half written. In a format that we cannot read, that file has to be
// guessed from modification times.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { listFolder, readJson } from '../io/files.js';

export interface Death {
  /** Which chunk of the paths was the worker's, and of how many. */
  chunk: number;
  chunks: number;
  /** Milliseconds since 1970. The end is absent if nobody saw it. */
  startedAt: number;
  endedAt?: number;
}

/** File systems keep coarse times, on clocks of their own. */
const CLOCK_SLACK_MS = 2000;

/**
 * Indexes into `paths`, the outputs of the manifest that the worker was given. If it picked its own chunk, that is
 * unknown: so this takes the newest file of each usual way to split them, and the last few that anyone wrote before it died.
 */
export function findSuspects(
  paths: readonly string[],
  { chunk, chunks, startedAt, endedAt = Infinity }: Death,
): number[] {
  const written = paths
    .flatMap((path, index) => {
      const at = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? -Infinity;
      return at >= startedAt - CLOCK_SLACK_MS ? [{ index, at }] : [];
    })
    .sort((a, b) => b.at - a.at || b.index - a.index);
  const small = Math.floor(paths.length / chunks);
  const extra = paths.length % chunks;
  const splits = [
    (index: number): number => index % chunks,
    (index: number): number => Math.floor(index / Math.ceil(paths.length / chunks)),
    (index: number): number => Math.min(chunks - 1, Math.floor(index / small)),
    (index: number): number =>
      index < extra * (small + 1) ? Math.floor(index / (small + 1)) : Math.floor((index - extra) / small),
  ];
  const newest = splits.flatMap((chunkOf) => written.find(({ index }) => chunkOf(index) === chunk) ?? []);
  const beforeDeath = written.filter(({ at }) => at <= endedAt + 1).slice(0, chunks);
  return [...new Set([...newest, ...beforeDeath].map(({ index }) => index))];
}

/** While a worker runs, a note here lists its outputs. One that stays says that shardmill itself was killed. */
export const notesFolder = (jobFolder: string): string => join(jobFolder, 'in-flight');

/** The notes of one node, or of all, each with the files that its workers were writing. */
export function readNotes(jobFolder: string, name = ''): { note: string; suspects: string[] }[] {
  const notes = listFolder(notesFolder(jobFolder))
    .filter((file) => file.startsWith(name))
    .map((file) => join(notesFolder(jobFolder), file));
  return notes.map((note) => {
    const { paths = [], deaths = [] } = readJson<{ paths: string[]; deaths: Death[] }>(note) ?? {};
    return {
      note,
      suspects: [...new Set(deaths.flatMap((death) => findSuspects(paths, death)))].map((index) => paths[index]),
    };
  });
}
