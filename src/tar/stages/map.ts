// --map: a stage from the user's own module.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describeError, RefusedError } from '../../io/errors.js';
import { shortHash } from '../../job/store/folder.js';
import { checkSample, type Sample } from '../batch/sample.js';
import { fromBytesText, toBytesText } from '../format/header.js';
import { nameOf, readField, type Stage } from './stage.js';

type Made = Sample<Uint8Array | string>;

/** The module's path, and a hash of its text, so that a changed module is a changed setting. */
export function identifyModule(path: string): string {
  try {
    return `${resolve(path)} #${shortHash(readFileSync(path, 'latin1'))}`;
  } catch (error) {
    throw new RefusedError(`cannot read --map ${path}: ${describeError(error)}`);
  }
}

export const pathOfModule = (identity: string): string => identity.replace(/ #\w+$/, '');

export async function mapStage(identity: string): Promise<Stage> {
  const path = pathOfModule(identity);
  if (identifyModule(path) !== identity)
    throw new Error(`${path} has changed since the job was planned; run the command with --overwrite`);
  const { default: map } = (await import(pathToFileURL(path).href).catch((error: unknown) => {
    throw new Error(`cannot load --map ${path}: ${describeError(error)}`);
  })) as { default: (sample: Sample) => Promise<Made | Made[] | null | undefined> };
  if (typeof map !== 'function') throw new Error(`the default export of ${path} must be a function`);
  return async (sample, tally) => {
    const given = Object.fromEntries(sample.fields.map((field) => [nameOf(field), Buffer.from(readField(field))]));
    try {
      const made = await map({ key: fromBytesText(sample.key), fields: given });
      if (made === undefined) throw new Error('it gave undefined; give a sample, a list of them, or null to drop it');
      const samples = made === null ? [] : Array.isArray(made) ? made : [made];
      if (samples.length === 0) tally.dropped.map++;
      return samples.map((one) => {
        const fields = checkSample(one).map(([name, data]) => ({ name: toBytesText(name), content: { data } }));
        return { key: toBytesText(one.key), fields, video: sample.video };
      });
    } catch (error) {
      throw new Error(`--map failed: ${describeError(error)}`);
    }
  };
}
