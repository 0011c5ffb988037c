// Reads and checks folders of numbered frames, whichever tool made them.
import { join } from 'node:path';
import { FILE_CONCURRENCY, mapLimited, usableCores, yieldToEventLoop } from '../../io/concurrency.js';
import { describeError } from '../../io/errors.js';
import { Folder } from '../../io/fs/folders.js';
import type { VideoOutcome } from '../workers/service.js';
import { checkImageEnds, type Format, wholeImageSize } from './frame-folder.js';

interface FrameFile {
  name: string;
  number: number;
  format: Format;
}

interface TreeFolder {
  /** In the order of their numbers. */
  frames: FrameFile[];
  folders: string[];
  others: string[];
}

const FRAME_NAME = /^([^.]*?)(\d+)\.(jpe?g|png|webp)$/i;

/** The frames are the files with the most common naming. Dot folders count among the others. */
export async function readTreeFolder(folder: string): Promise<TreeFolder> {
  const found: TreeFolder = { frames: [], folders: [], others: [] };
  const namings = new Map<string, FrameFile[]>();
  await yieldToEventLoop(undefined); // a walk over many folders must not keep signals waiting
  for (const { name, type } of new Folder(folder).sortedEntries()) {
    const isFolder = type === 'folder';
    const [, prefix, digits, extension] = FRAME_NAME.exec(name) ?? [];
    if (isFolder || digits === undefined) found[isFolder && !name.startsWith('.') ? 'folders' : 'others'].push(name);
    else {
      const naming = `${prefix}.${extension}`;
      if (!namings.has(naming)) namings.set(naming, []);
      const format = extension.toLowerCase().replace('jpeg', 'jpg') as Format;
      namings.get(naming)!.push({ name, number: Number(digits), format });
    }
  }
  const [frames = [], ...rest] = [...namings.values()].sort((a, b) => b.length - a.length);
  for (const { name } of rest.flat()) found.others.push(name);
  return { ...found, frames: frames.sort((a, b) => a.number - b.number) };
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
  recorded: VideoOutcome | undefined,
  deep: boolean,
): Promise<string[]> {
  const files = await mapLimited(frames, deep ? usableCores() : FILE_CONCURRENCY, async ({ name, format }) => {
    try {
      const file = await checkImageEnds(join(folder, name), format);
      const size = deep && file.isWhole ? await wholeImageSize(join(folder, name), format) : undefined;
      return { name, bytes: file.bytes, isWhole: deep ? size !== undefined : file.isWhole, size };
    } catch (error) {
      return { name: `${name} (${describeError(error)})`, bytes: 0, isWhole: false };
    }
  });
  const present = new Set(frames.map(({ number }) => number));
  const wanted = new Set(recorded?.frames);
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
