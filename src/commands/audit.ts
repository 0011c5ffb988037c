import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { jobNameOf } from '../fanout/captions.js';
import { type Audit, auditOutputs } from '../fanout/check/audit.js';
import { findJobFolder } from '../fanout/finished.js';
import { FANOUT_JOB, openOutputs, type OutputsSpec } from '../fanout/outputs.js';
import { inCall } from '../io/call.js';
import { ifExists, RefusedError } from '../io/errors.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { AUDIT } from '../options/commands/fanout.js';
import { type CheckedOf, checkOptions, type OptionsOf } from '../options/table.js';

export type AuditOptions = OptionsOf<typeof AUDIT>;
export type AuditReport = Audit & { output: string };

export function specifyOutputs(options: CheckedOf<typeof AUDIT>): OutputsSpec {
  const { idField, pattern, skipBadLines, array, deep, check: commands = [] } = options;
  const path = resolve(options.manifest);
  const folder = resolve(options.output);
  const isFile = ifExists(() => statSync(path).isFile());
  const problem = isFile === undefined ? 'does not exist' : 'must be a file, since it is read more than once';
  if (!isFile) throw new RefusedError(`the manifest ${options.manifest} ${problem}`);
  if (ifExists(() => statSync(folder).isDirectory()) === false)
    throw new RefusedError(`${options.output} is not a folder`);
  const command = commands.length === 1 ? commands[0] : commands;
  const check = commands.length > 0 ? { command, cwd: process.cwd() } : undefined;
  return { manifest: { path, idField, skipBadLines }, folder, pattern, check: { array, deep, check } };
}

/** Checks that every entry of a manifest has a valid output, and lists those that have none. */
export function audit(options: AuditOptions): Promise<AuditReport> {
  return inCall({ ...options }, () => auditFolder(options));
}

async function auditFolder(given: AuditOptions): Promise<AuditReport> {
  const options = checkOptions(AUDIT, given);
  const spec = specifyOutputs(options);
  const outputs = await openOutputs(spec, options.signal);
  const found = options.logsDir === undefined ? findJobFolder(spec.folder) : undefined;
  const jobFolder = found ?? chooseJobFolder(FANOUT_JOB, jobNameOf(spec.folder), options);
  return { ...(await auditOutputs(outputs, jobFolder, options)), output: spec.folder };
}
