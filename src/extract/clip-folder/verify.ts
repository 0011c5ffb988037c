// Checks a folder of clips against its own table, which needs no job folder.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { ifExists, ignoreMissing } from '../../io/errors.js';
import { listFolder } from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import { isFileOfClips, TABLE_NAME } from '../../table/clip-table.js';
import { openTable, rowsOf } from '../../table/index.js';
import { fingerprintOf } from './files.js';

interface Cells {
  file_name: string;
  id: string;
  caption: string;
  frames: number;
  fingerprint: string;
  audio_path?: string | null;
}

export async function checkClipFolder(
  root: string,
  { signal, onProgress }: Control,
): Promise<{ problems: string[]; warnings: string[]; videos: number; frames: number }> {
  const found = { problems: [] as string[], warnings: [] as string[], videos: 0, frames: 0 };
  const { problems, warnings } = found;
  const table = join(root, TABLE_NAME);
  if (!existsSync(table))
    return { ...found, problems: [`it has no ${TABLE_NAME}, so its job is not complete; run its command again`] };
  const unlisted = new Set(listFolder(root).filter((name) => isFileOfClips(name) && !/^\.|\.jsonl$/.test(name)));
  const edited: string[] = [];
  const check = async ({
    file_name: file,
    id,
    caption,
    frames,
    fingerprint,
    audio_path: sound,
  }: Cells): Promise<void> => {
    for (const name of [file, `${id}.txt`, ...(sound ? [sound] : [])])
      if (!unlisted.delete(name)) problems.push(`${name}: the table lists it, and it is not there`);
    const now = await fingerprintOf(locate(join(root, file))).catch(ignoreMissing);
    if (now !== undefined && now !== fingerprint) problems.push(`${file}: it is not the file that clips wrote`);
    if ((ifExists(() => readFileSync(join(root, `${id}.txt`), 'utf8').trim()) ?? caption) !== caption) edited.push(id);
    found.videos++;
    found.frames += Number(frames);
  };
  for await (const rows of rowsOf(await openTable(locate(table)), { signal, isKnownColumn: () => true })) {
    await forEachLimited(rows, FILE_CONCURRENCY, async ({ cells, number, problem }) => {
      if (problem === undefined && typeof cells.file_name === 'string') return check(cells as unknown as Cells);
      problems.push(`${TABLE_NAME}: row ${number}: ${problem ?? 'it has no file_name'}`);
    });
    onProgress?.({ unit: 'videos', done: found.videos, failed: 0 });
  }
  for (const name of unlisted)
    (name.endsWith('.mp4') ? problems : warnings).push(`${name}: the table does not list it`);
  if (edited.length > 0)
    problems.push(
      `${TABLE_NAME} lacks the new text of ${countOf(edited.length, 'captions')}, such as ${edited.sort()[0]}.txt; run its clips command again`,
    );
  return { ...found, problems: problems.sort() };
}
