// Names a manifest's outputs, so that any process can open them.
import { type ManifestSettings, readManifest } from './manifest/read.js';
import { Naming } from './manifest/naming.js';
import type { CheckSettings } from './check/output-check.js';
import { Outputs } from './outputs.js';

/** `audit` keeps its lists in the job folder that `fanout` has for the same output. */
export const FANOUT = { name: 'fanout', writesFolder: true };

/** Plain data, so that a plan can hold it. */
export interface OutputsSpec {
  manifest: ManifestSettings;
  folder: string;
  pattern: string;
  check: CheckSettings;
}

export async function openOutputs(spec: OutputsSpec, signal?: AbortSignal): Promise<Outputs> {
  const naming = new Naming(spec.pattern);
  return new Outputs(await readManifest(spec.manifest, naming, signal), naming, spec.folder, spec.check);
}
