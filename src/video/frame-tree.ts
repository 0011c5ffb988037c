// Reads and checks folders of numbered frames, whichever tool made them.
import { open, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { FILE_CONCURRENCY, mapLimited, usableCores } from '../io/concurrency.js';
import { describeError } from '../io/errors.js';
import { compareText } from '../io/names.js';
import type { VideoResult } from './extractor.js';
import { measureWholeImage } from './frame-folder.js';
import type { ImageSettings } from './picture.js';

export interface FrameFile {
  name: string;
  number: number;
  format: ImageSettings['format'];
}

export interface TreeFolder {
  /** By number. */
  frames: FrameFile[];
  folders: string[];
  others: string[];
}

const FRAME_NAME = /^([^.]*?)(\d+)\.(jpe?g|png|webp)$/i;
/** Some writers pad a JPEG after its last marker. */
const TAIL_BYTES = 32;

/** The frames are the files with the most common naming. Dot folders are others. */
export async function readTreeFolder(folder: string): Promise<TreeFolder> {
  const found: TreeFolder = { frames: [], folders: [], others: [] };
  const namings = new Map<string, FrameFile[]>();
  for (const entry of (await readdir(folder, { withFileTypes: true })).sort((a, b) => compareText(a.name, b.name))) {
    const { name } = entry;
    const isFolder = (entry.isSymbolicLink() ? await stat(join(folder, name)).catch(() => entry) : entry).isDirectory();
    const [, prefix, digits, extension] = FRAME_NAME.exec(name) ?? [];
    if (isFolder || digits === undefined) found[isFolder && !name.startsWith('.') ? 'folders' : 'others'].push(name);
    else {
      const naming = `${prefix}.${extension}`;
      if (!namings.has(naming)) namings.set(naming, []);
      namings.get(naming)!.push({
        name,
        number: Number(digits),
        format: extension.toLowerCase().replace('jpeg', 'jpg') as FrameFile['format'],
      });
    }
  }
  const [frames = [], ...rest] = [...namings.values()].sort((a, b) => b.length - a.length);
  return {
    ...found,
    frames: frames.sort((a, b) => a.number - b.number),
    others: [...found.others, ...rest.flat().map(({ name }) => name)],
  };
}

/** Reads only the two ends of the file. */
async function measureFile(path: string, format: FrameFile['format']): Promise<{ bytes: number; isWhole: boolean }> {
  const handle = await open(path, 'r');
  try {
    const { size: bytes } = await handle.stat();
    const read = async (at: number, length: number): Promise<Buffer> => {
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), 0, length, at);
      return buffer.subarray(0, bytesRead);
    };
    const [head, tail] = [
      await read(0, 12),
      (await read(Math.max(0, bytes - TAIL_BYTES), TAIL_BYTES)).toString('latin1'),
    ];
    const start = head.toString('latin1');
    if (format === 'jpg') return { bytes, isWhole: start.startsWith('\xff\xd8\xff') && tail.includes('\xff\xd9') };
    if (format === 'png')
      return { bytes, isWhole: start.startsWith('\x89PNG') && tail.includes('IEND\xae\x42\x60\x82') };
    return { bytes, isWhole: /^RIFF....WEBP/s.test(start) && head.readUInt32LE(4) + 8 <= bytes };
  } finally {
    await handle.close();
  }
}

function some(names: readonly (string | number)[]): string {
  return names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
}

/** With no record, a step of more than one and a half times the usual one is a gap. */
function listGaps(frames: readonly FrameFile[]): string[] {
  const steps = frames.slice(1).map(({ number }, i) => number - frames[i].number);
  const usual = steps.filter((step) => step > 0).sort((a, b) => a - b)[(steps.length - 1) >> 1];
  return steps.flatMap((step, i) =>
    step > 1.5 * usual || step === 0 ? [`${frames[i].name} to ${frames[i + 1].name}`] : [],
  );
}

/** What is wrong with one video's frames. `recorded` is what its job wrote. With `deep`, every image is decoded. */
export async function checkFrames(
  folder: string,
  frames: readonly FrameFile[],
  recorded: VideoResult | undefined,
  deep: boolean,
): Promise<string[]> {
  const files = await mapLimited(frames, deep ? usableCores() : FILE_CONCURRENCY, async ({ name, format }) => {
    try {
      const file = await measureFile(join(folder, name), format);
      const size = deep && file.isWhole ? await measureWholeImage(join(folder, name), format) : undefined;
      return { name, bytes: file.bytes, isWhole: deep ? size !== undefined : file.isWhole, size };
    } catch (error) {
      return { name: `${name} (${describeError(error)})`, bytes: 0, isWhole: false };
    }
  });
  const [present, wanted] = [new Set(frames.map(({ number }) => number)), new Set(recorded?.frames)];
  const model = recorded ?? files.find(({ size }) => size)?.size;
  const findings = {
    'cut, or no image of their format': files.filter(({ isWhole }) => !isWhole).map(({ name }) => name),
    [`not ${model?.width}x${model?.height}`]: files
      .filter(({ size }) => size && (size.width !== model?.width || size.height !== model.height))
      .map(({ name }) => name),
    'gaps in the numbering': recorded ? [] : listGaps(frames),
    'frames that the journal has, and the folder lacks': [...wanted].filter((number) => !present.has(number)),
    'frames that the journal does not have': recorded ? [...present].filter((number) => !wanted.has(number)) : [],
  };
  const problems = Object.entries(findings).flatMap(([words, names]) =>
    names.length > 0 ? [`${words}: ${some(names)}`] : [],
  );
  const bytes = files.reduce((sum, file) => sum + file.bytes, 0);
  if (problems.length === 0 && recorded?.bytes && recorded.bytes !== bytes)
    problems.push(`its images have ${bytes} bytes, and the journal says ${recorded.bytes}`);
  return problems;
}

export const describeStrays = (names: readonly string[]): string =>
  `stray, and loaders would take them for data: ${some(names)}`;
