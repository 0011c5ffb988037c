import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { ifExists, RefusedError } from '../io/errors.js';
import { isInside } from '../io/names.js';
import { isFileName } from '../io/source.js';
import { countFolder, readFolder } from '../tar/folder.js';
import type { Ignored } from '../tar/grouper.js';
import {
  checkDelivery,
  deliverStream,
  type OutputOptions,
  type Producer,
  type SplitOptions,
  streamItem,
  streamKind,
  type WriteReport,
} from './shards/deliver.js';

export interface PackOptions extends Omit<OutputOptions, 'workers' | 'tmpDir'> {
  /** The folder. Its files are named by their paths below it. */
  input: string;
}

export interface PackReport extends WriteReport {
  /** Files that are in no sample, and so are not packed. */
  ignored: Ignored;
}

const noneIgnored = (): Ignored => ({ dotFiles: 0, other: 0 });

function packer(folder: string): Producer<Ignored> {
  return (_, needsTotal) => {
    const totals = noneIgnored();
    return Promise.resolve({
      samples: readFolder(folder, totals),
      totals,
      total: needsTotal ? countFolder(folder) : undefined,
    });
  };
}

export const packStream = streamKind<SplitOptions, string, Ignored>((_, folder) => packer(folder));

/** Makes shards of a folder's files, sorted so that the members of a sample are adjacent. */
export async function pack(options: PackOptions): Promise<PackReport> {
  const { output, split } = checkDelivery(options);
  const input = resolve(options.input);
  if (!ifExists(() => statSync(input).isDirectory())) throw new RefusedError(`${options.input} is not a folder`);
  if (isFileName(output.name) && isInside(output.name, input))
    throw new RefusedError(`the output is inside ${options.input}, and would be packed too`);
  if (countFolder(input, 1) === 0)
    throw new RefusedError(`${options.input} has no file with an extension, so there is no sample`);
  const spec = {
    kind: 'pack',
    output: output.label,
    settings: split,
    stages: [[streamItem({ output, source: input })]],
  };
  const { report, totals } = await deliverStream(packer(input), output, { spec, kind: packStream }, options);
  return { ...report, ignored: totals ?? noneIgnored() };
}
