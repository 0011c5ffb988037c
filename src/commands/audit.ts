import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Audit, auditOutputs } from '../fanout/check/audit.js';
import { FANOUT, openOutputs, type OutputsSpec } from '../fanout/outputs.js';
import type { Control } from '../io/control.js';
import { ifExists, RefusedError } from '../io/errors.js';
import { chooseJobFolder } from '../job/store/folder.js';
import type { JobOptions } from '../job/types.js';

export interface AuditOptions extends Control, Pick<JobOptions, 'logsDir' | 'jobName'> {
  /** A JSONL file, one entry a line. It may be compressed. */
  manifest: string;
  /** The folder of outputs. */
  output: string;
  /** Default: `id`. */
  idField?: string;
  /** An output's path in the folder. Default: `{id}.npz`. */
  pattern?: string;
  /** Passes over lines that are not JSON or have no usable id. The report lists them. */
  skipBadLines?: boolean;
  /** The array that each `.npz` must have, and that is described. Default: `codes` if present, else the first. */
  array?: string;
  /** Reads each `.npz` whole, and checks its CRCs. */
  deep?: boolean;
  /** A shell command that must succeed for each output. The path takes the place of `{}`, or comes last. */
  check?: string;
}

export type AuditReport = Audit & { output: string };

export function specifyOutputs(options: AuditOptions): OutputsSpec {
  const { idField = 'id', pattern = '{id}.npz', skipBadLines = false, array, deep } = options;
  const [path, folder] = [resolve(options.manifest), resolve(options.output)];
  const isFile = ifExists(() => statSync(path).isFile());
  if (!isFile)
    throw new RefusedError(
      `the manifest ${options.manifest} ${isFile === undefined ? 'does not exist' : 'must be a file, since it is read more than once'}`,
    );
  if (ifExists(() => statSync(folder).isDirectory()) === false)
    throw new RefusedError(`${options.output} is not a folder`);
  const check = options.check === undefined ? undefined : { command: options.check, cwd: process.cwd() };
  return { manifest: { path, idField, skipBadLines }, folder, pattern, check: { array, deep, check } };
}

/** Checks that every entry of a manifest has a valid output, and lists those that have none. */
export async function audit(options: AuditOptions): Promise<AuditReport> {
  const spec = specifyOutputs(options);
  const outputs = await openOutputs(spec, options.signal);
  return {
    ...(await auditOutputs(outputs, chooseJobFolder(FANOUT, spec.folder, options), options)),
    output: spec.folder,
  };
}
