import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { checkImage, checkSampling, type SamplingOptions, toSelection } from '../../extract/settings.js';
import { chunksOf } from '../../io/bytes/chunks.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { concerning } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { AS_SHOWN } from '../../options/commands/frames.js';
import type { Checked } from '../../options/table.js';
import type { DecoderOptions } from '../../video/decoder-options.js';
import { withVideoTools } from '../../video/tools.js';
import { COLUMNS, MAX_ROWS, type Sheet, thumbnail, THUMBNAIL_SIDE } from './sheet.js';
import type { Location } from '../../io/locations/location.js';

const MAX_FRAMES = COLUMNS * MAX_ROWS;

async function onDisk(location: Location, temp: TempFolder): Promise<string> {
  if (location.path !== undefined) return location.path;
  const path = temp.newFile();
  await writeFile(path, chunksOf(await location.open())).catch((error: unknown) =>
    Promise.reject(concerning(location.label, error)),
  );
  return path;
}

export async function previewVideo(
  name: string,
  options: SamplingOptions & Checked<typeof AS_SHOWN> & DecoderOptions & Control,
): Promise<Sheet> {
  const selection = toSelection(checkSampling(options));
  const { deinterlace, squarePixels } = options;
  const image = checkImage({ shortSide: THUMBNAIL_SIDE, deinterlace, squarePixels });
  const temp = new TempFolder(tmpdir());
  const { frames, selected } = await onDisk(locate(name), temp)
    .then((path) => withVideoTools(options, 1, (tools) => tools.call('sample', path, selection, image, MAX_FRAMES)))
    .finally(() => temp.remove());
  const cells = await Promise.all(
    frames.map(async ({ frame, seconds, image: bytes }) => ({
      image: await thumbnail(Buffer.from(bytes)),
      label: `frame ${frame}`,
      caption: `${seconds.toFixed(2)} s`,
    })),
  );
  const summary =
    selected === undefined
      ? `the first ${cells.length} of the selected frames`
      : `${cells.length} of the ${countOf(selected, 'selected frames')}`;
  return { summary, rows: [{ cells }] };
}
