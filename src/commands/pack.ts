import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { ifExists, RefusedError } from '../io/errors.js';
import { isInside } from '../io/names.js';
import { type WithStreams, withStreams } from '../io/locations/stream.js';
import { PACK } from '../options/commands/pack.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import { packer, packKind } from '../tar/folder.js';
import { hasSamples } from '../tar/folder-files.js';
import { type Ignored, noneIgnored } from '../tar/batch/grouper.js';
import { checkDelivery } from '../tar/output/options.js';
import { deliverStream } from '../tar/output/stream-kind.js';
import type { WriteReport } from '../tar/output/written.js';
import { refuseIfPackedAreGone } from '../tar/packed-files.js';

export type PackOptions = OptionsOf<typeof PACK>;

export interface PackReport extends WriteReport {
  /** Files that are in no sample, and so are not packed. */
  ignored: Ignored;
}

/** Makes shards of a folder's files, sorted so that the members of a sample are adjacent. */
export function pack(options: WithStreams<PackOptions>): Promise<PackReport> {
  return withStreams(options, packFolder);
}

async function packFolder(given: PackOptions): Promise<PackReport> {
  const options = checkOptions(PACK, given);
  const delivery = checkDelivery(options);
  const input = resolve(options.input);
  if (!ifExists(() => statSync(input).isDirectory())) throw new RefusedError(`${options.input} is not a folder`);
  if (isInside(delivery.output.name, input))
    throw new RefusedError(`the output is inside ${options.input}, and would be packed too`);
  if (!hasSamples(input))
    throw new RefusedError(`${options.input} has no file with an extension, so there is no sample`);
  const checkEarlier = (folder: string): Promise<void> => refuseIfPackedAreGone(folder, input, options);
  const job = { kind: packKind, source: input, checkEarlier };
  const { report, totals } = await deliverStream(packer(input), job, delivery, options);
  return { ...report, ignored: totals ?? noneIgnored() };
}
