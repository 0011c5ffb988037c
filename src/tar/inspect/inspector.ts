// What `verify` and `index` do with each shard and then with all the findings, the same here and in a cluster's task.
import type { Control } from '../../io/control.js';
import type { InputRequest } from '../../io/inputs.js';
import type { Claimant } from '../../job/run/results.js';
import type { Failure } from '../../job/types.js';
import type { INDEX, VERIFY } from '../../options/commands/inspect.js';
import type { Settings } from '../../options/table.js';
import type { Shard } from '../batch/reader.js';
import { type Effort, Readers } from './readers.js';

export type InspectionSettings = { allowUnterminated: boolean } & Settings<
  (typeof VERIFY)['options'] & (typeof INDEX)['options']
>;

/** What an inspection is asked to do. */
export interface Assignment {
  output: string;
  settings: InspectionSettings;
}

interface Conclusion {
  shards: readonly Shard[];
  inputs: InputRequest | undefined;
  /** The job's claim on the output, if this runs as a job. */
  claimant?: Claimant;
  warn: (warning: Failure) => void;
}

export interface Inspection<Finding> {
  name: string;
  /** Reads every shard again, even one that an earlier run found sound. */
  readsAll?: boolean;
  /** Refuses shards that it cannot take. */
  checkShards?(shards: readonly Shard[], assignment: Assignment): void;
  effortOf(settings: InspectionSettings): Effort;
  start(
    assignment: Assignment,
    readers: Readers,
    control: Control,
  ): { look(shard: Shard, claimant?: Claimant): Promise<Finding>; close?(): Promise<void> };
  /** What is wrong with one shard. */
  problemsOf?(finding: Finding): string[];
  /** Gives what is wrong with the shards as a set. It is called only if `look` never threw. */
  conclude(
    findings: Finding[],
    conclusion: Conclusion & Assignment & { control: Control; readers: Readers },
  ): Promise<Failure[]>;
  /** Whether what was written for a finding is still there, or with null, what `conclude` wrote. */
  isIntact?(finding: Finding | null, assignment: Assignment): Promise<boolean>;
  /** The version of the same files, since a run that keeps no records may have written them again for other shards. */
  versionOfWritten?(finding: Finding | null, assignment: Assignment): Promise<string | undefined>;
}

interface Inspector<Finding> {
  concurrency: number;
  look(shard: Shard, claimant?: Claimant): Promise<{ finding: Finding; problems: string[] }>;
  conclude(findings: Finding[], conclusion: Conclusion): Promise<Failure[]>;
  close(): Promise<void>;
}

/** `shards` tell how much there is to read. The caller must close the inspector. */
export async function startInspector<Finding>(
  inspection: Inspection<Finding>,
  shards: readonly Shard[],
  { output, settings }: Assignment,
  control: Control,
  workers: number | undefined,
): Promise<Inspector<Finding>> {
  const readers = await Readers.for(shards, control, { workers, ...inspection.effortOf(settings) });
  const looker = inspection.start({ output, settings }, readers, control);
  return {
    concurrency: readers.atOnce,
    async look(shard, claimant) {
      const finding = await looker.look(shard, claimant);
      return { finding, problems: inspection.problemsOf?.(finding) ?? [] };
    },
    conclude: (findings, conclusion) =>
      inspection.conclude(findings, { ...conclusion, output, settings, control, readers }),
    close: () => readers.close().finally(() => looker.close?.()),
  };
}
