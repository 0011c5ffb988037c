import { checkImage, checkSampling, type SamplingOptions, toSelection } from '../../extract/settings.js';
import type { Control } from '../../io/control.js';
import type { DecoderOptions } from '../../video/decoder-options.js';
import { VideoTools } from '../../video/tools.js';
import { COLUMNS, MAX_ROWS, type Sheet, thumbnail, THUMBNAIL_SIDE } from './sheet.js';

const MAX_FRAMES = COLUMNS * MAX_ROWS;

export async function previewVideo(path: string, options: SamplingOptions & DecoderOptions & Control): Promise<Sheet> {
  const selection = toSelection(checkSampling(options));
  const image = checkImage({ shortSide: THUMBNAIL_SIDE });
  const { frames, selected } = await VideoTools.use(options, 1, (tools) =>
    tools.run('sample', path, selection, image, MAX_FRAMES),
  );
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
      : `${cells.length} of the ${selected} selected frames`;
  return { summary, rows: [{ cells }] };
}
