import type { Control } from '../io/control.js';

/** One unit of work. It is done whole or not at all. */
export interface Item<Data = unknown> {
  /** Unique in the job, and the same in every generation of the plan. */
  id: string;
  /** What messages call it: usually the input's path. */
  source: string;
  /** Changes when the input does, which makes the item unfinished again. */
  stamp: string;
  /** In any unit, to balance tasks. */
  cost: number;
  data?: Data;
}

/** What a command asks to have done. */
export interface JobSpec<Settings = unknown, Data = unknown> {
  /** A key of the table of job kinds. */
  kind: string;
  /** An absolute path, or for a remote output a description of it. */
  output: string;
  /** All that shapes the results. A change is refused. Keys are the options' names. */
  settings: Settings;
  /** A stage starts when the one before it is complete. */
  stages: Item<Data>[][];
  /** Has the plan draw a seed, and keep it from generation to generation. */
  drawsSeed?: boolean;
  needsStdin?: boolean;
}

/** A frozen job, less its items. */
export interface Plan<Settings = unknown> {
  formatVersion: number;
  kind: string;
  generation: number;
  output: string;
  settings: Settings;
  seed?: number;
  /** Such a job cannot be run from its plan alone. */
  needsStdin?: boolean;
  /** A hash of the items. */
  fingerprint: string;
  itemCount: number;
  /** The number of tasks that was asked for, for each stage. */
  tasksPerStage: number;
  /** Ranks run on from stage to stage. */
  stages: { firstRank: number; tasks: number }[];
  worldSize: number;
}

export interface Job<Settings = unknown> {
  folder: string;
  plan: Plan<Settings>;
}

/** What may change from run to run without changing the results. Kinds add their own fields. */
export interface Tuning {
  workers?: number;
  fsync?: boolean;
}

export interface ItemOutcome<Result> {
  result: Result;
  /** The file or folder to rename to the item's result path. Absent if nothing is to be moved. */
  built?: string;
}

/** Does the items of one job, in one process. */
export interface Runner<Data, Result> {
  concurrency: number;
  /** `scratch` is an unused path on the results' file system. `isStale` says that an earlier result is of another input. */
  run(item: Item<Data>, scratch: string, isStale: boolean): Promise<ItemOutcome<Result>>;
  close?(): Promise<void>;
}

/** All that `job` knows of a domain. */
export interface JobKind<Settings = unknown, Data = unknown, Result = unknown> {
  /** What an item is, in the plural. */
  unit: string;
  /** Absent for items whose only result is their record, and for those that publish parts of their own. */
  resultPath?(job: Job<Settings>, item: Item<Data>): string | undefined;
  /** Whether the item's results still look like what was recorded. May throw if nothing is there. */
  isIntact?(job: Job<Settings>, item: Item<Data>, result: Result): Promise<boolean> | boolean;
  /** For a kind whose tasks have one item each, which is itself many of `unit`: how far it has come. */
  progressOf?(job: Job<Settings>, item: Item<Data>): InnerProgress;
  start(job: Job<Settings>, tuning: Tuning, control: Control): Promise<Runner<Data, Result>> | Runner<Data, Result>;
}

export interface InnerProgress {
  total: number;
  done: number;
  failed: number;
  /** The first of the failed. */
  failures: Failure[];
  perSecond: number;
}

export interface SlurmReport {
  jobIds: string[];
  /** Tasks that this call submitted, and those that were queued or running already. */
  submitted: number;
  alreadyActive: number;
  logs: string;
  /** Whether the report gives the outcome. If not, `ok` means only that the tasks were submitted. */
  hasEnded?: boolean;
  /** After a dry run, the batch scripts. */
  scripts?: string[];
}

export interface Failure {
  source: string;
  cause: string;
}

/** The options of every command that runs as a job. */
export interface JobOptions extends Control {
  /** Default: the cores that this process may use. */
  workers?: number;
  /** Redoes the planned items, replacing their results. Nothing else is touched. */
  overwrite?: boolean;
  /** Checks and plans, but writes nothing. */
  dryRun?: boolean;
  /** Flushes each result to disk before it is recorded, so that it survives a power cut. */
  fsync?: boolean;
  /** The job folder is `<logsDir>/<jobName>`. Default: `<output>.job`. */
  logsDir?: string;
  /** Default: made from the command and the output's path. */
  jobName?: string;
}

/** What every job reports. */
export interface JobReport {
  /** Whether all of the work is done. After a dry run, whether it could start. */
  ok: boolean;
  dryRun: boolean;
  output: string;
  /** Null for a single output, which is no job. */
  jobDir: string | null;
  /** `done` includes `alreadyDone`, the items that earlier runs finished. */
  items: { total: number; done: number; alreadyDone: number; failed: number };
  failures: Failure[];
  slurm?: SlurmReport;
  seconds: number;
}
