import { basename, join, relative } from 'node:path';
import { countOf } from '../../io/counts.js';
import { readTreeFolder } from '../../extract/outputs/frame-tree.js';
import { COLUMNS, MAX_ROWS, type PreviewRow, type Sheet, spread, thumbnail } from './sheet.js';

/** Lists only the folders on the way to those that it shows. */
async function sampleRows(root: string, folder: string, count: number): Promise<PreviewRow[]> {
  const { frames, folders } = await readTreeFolder(folder);
  if (frames.length === 0 || folders.length > 0) {
    const chosen = spread(folders, count);
    const each = Math.floor(count / chosen.length);
    return (await Promise.all(chosen.map((name) => sampleRows(root, join(folder, name), each)))).flat();
  }
  const shown = spread(frames, COLUMNS * (folder === root ? MAX_ROWS : 1));
  const cells = await Promise.all(
    shown.map(async ({ name }) => ({ image: await thumbnail(join(folder, name)), label: name })),
  );
  return [{ heading: `${relative(root, folder) || basename(root)} (${countOf(frames.length, 'frames')})`, cells }];
}

export async function previewFrameTree(root: string): Promise<Sheet> {
  const [rows, { folders }] = await Promise.all([sampleRows(root, root, MAX_ROWS), readTreeFolder(root)]);
  const videos = `${countOf(rows.length, 'videos')}, from ${countOf(folders.length, 'folders')}`;
  return { summary: folders.length > 0 ? videos : 'one video', rows };
}
