import type { BucketAccess, Control } from '../io/control.js';
import type { TempFolder } from '../io/fs/temp-folder.js';
import type { JOB } from '../options/groups.js';
import type { Checked } from '../options/table.js';
import type { Conversion } from './migration/copy.js';
import type { JournalRecord } from './store/journal.js';
import type { Claimant, Publisher, ResultSlot } from './run/results.js';

/** One unit of work. It is done whole or not at all. */
export interface Item<Data = unknown> {
  /** Unique in the job, and the same in every generation of the plan. */
  id: string;
  /** What messages call it: usually the input's path. */
  source: string;
  /** The version of its inputs when it was planned. Empty if they have none. */
  version: string;
  /** Its share of the work, in any unit, for balancing tasks. */
  cost: number;
  data: Data;
}

/** The types that one kind of job works with. */
export interface KindTypes {
  /** All that shapes the results. A change is refused. Keys are the options' names. */
  settings: unknown;
  data: unknown;
  result: unknown;
  /** What may change from run to run without changing the results. */
  tuning: object;
  /** The inputs as the user gave them. */
  inputs: unknown;
  /** What a process may know already, or finds out for the command that started it. It is never stored. */
  cache: object;
}

/** What a command asks to have done. */
export interface JobSpec<T extends KindTypes = KindTypes> {
  /** An absolute path, or for a remote output a description of it. */
  output: string;
  settings: T['settings'];
  /** A phase starts when the one before it is complete. */
  phases: Item<T['data']>[][];
  /** Kept for `replan`. */
  inputs?: T['inputs'];
  /** Has the plan draw a seed, and keep it from generation to generation. */
  drawsSeed?: boolean;
  needsStdin?: boolean;
}

/** A frozen job, less its items. */
export interface Plan<Settings = unknown> {
  formatVersion: number;
  /** The format in which the job was begun, if that was an older one. */
  firstFormat?: number;
  kind: string;
  command: string;
  /** The kind's revision when the plan was made. */
  revision: number;
  generation: number;
  /** The job folder's path when the plan was stored, by which a move is seen. */
  home?: string;
  output: string;
  settings: Settings;
  seed?: number;
  /** Whether it reads stdin or a caller's stream, and so cannot be run from its plan alone. */
  needsStdin?: boolean;
  /** A hash of the items. */
  fingerprint: string;
  itemCount: number;
  /** The number of tasks that was asked for, for each phase. */
  tasksPerPhase: number;
  /** Ranks are numbered across all phases. */
  phases: { firstRank: number; tasks: number }[];
  worldSize: number;
}

export interface Job<Settings = unknown> {
  folder: string;
  plan: Plan<Settings>;
  /** Only for a folder that is older or has moved: gives the path of a converted copy of its records, for reading. */
  records?: () => string;
  conversion?: Conversion;
  /** Only in the view that a kind has of a job whose later phases make the output from that kind's shards. */
  shelf?: Shelf;
}

/** Where shards wait that are not the output yet. */
export interface Shelf {
  /** The pattern of their paths. */
  pattern: string;
  /** Takes the job folder's place for their records. */
  records: string;
  /** Whether a shard that is not in place counts as there, since it can be had back from the output. */
  holds(shard: number, version: string | undefined): Promise<boolean>;
}

export interface Tuning extends BucketAccess {
  workers?: number;
  /** For Slurm's tasks. A run in this process has its call's. */
  cores?: number;
  fsync?: boolean;
  tmpDir?: string;
  /** Names one call of a command, together with the Slurm tasks that it submits. */
  runId?: string;
}

/** One process's dealings with a job. */
export interface Run<T extends KindTypes = KindTypes> extends Control {
  job: Job<T['settings']>;
  tuning: Tuning & Partial<T['tuning']>;
  cache: Partial<T['cache']>;
  /** Called with an input or output that cannot be checked, when an earlier result is kept for it all the same. */
  onUnchecked?: (label: string) => void;
}

/** An item's scratch space, and the means to publish. */
export interface Workspace extends Publisher {
  /** An unused path on the results' file system. Any path that starts with it is the item's too. */
  scratch: string;
  /** Whether an earlier result is of another version of the inputs. */
  isStale: boolean;
  /** The record of what is at the item's result path. */
  earlier?: JournalRecord;
  /** The one value that `make` gives for all items of this run. If it can be closed, it is at the run's end. */
  shared: <Value extends object>(make: (run: Control) => Value) => Value;
}

/** Does the items of one job, in one process. */
export interface Runner<T extends KindTypes = KindTypes> {
  concurrency: number;
  /** `built` is the file or folder to publish at the item's result path. `seconds` leaves out any wait for a worker. */
  run(item: Item<T['data']>, workspace: Workspace): Promise<{ result: T['result']; built?: string; seconds?: number }>;
  close?(): Promise<void>;
}

/** All that `job` knows of a domain. */
export interface JobKind<T extends KindTypes = KindTypes> {
  /** As the plan stores it. */
  name: string;
  /** What users call the job. Kinds with one command may take over each other's results. Default: `name`. */
  command?: string;
  /** The other kind of its command, whose plans it may have to read. */
  otherKind?(): Promise<JobKind>;
  /** What an item is, in the plural. */
  unit: string;
  /** Whether the output is a folder of its own. If not, it lies among other data, and our folders beside it are hidden. */
  writesFolder?: boolean;
  /** Whether its failures quote a user's program, which may echo its arguments. Logs and journals are then private. */
  quotesPrograms?: boolean;
  /** Whether the command has `--adopt`. */
  canAdopt?: boolean;
  /** The version of the item's inputs now. Undefined if one has none. Throws if one is gone. */
  versionOf(item: Item<T['data']>, run: Run<T>): Promise<string | undefined>;
  /** The items that the command would plan now. Without `inputs`, it keeps to the inputs that were planned. */
  replan?(
    planned: Item<T['data']>[][],
    inputs: T['inputs'] | undefined,
    run: Run<T>,
    dryRunTemp?: TempFolder,
  ): Promise<Item<T['data']>[][]>;
  /** For progress in a finer unit than the item. The runner reports through `cache`, and `onProgress` replaces the job's. */
  watch?(
    items: readonly Item<T['data']>[],
    executor: { at: string },
    control: Control,
  ): { cache: object; onProgress: Control['onProgress']; addEarlier(item: Item<T['data']>): void };
  /** The inputs that go into an item, by name. `retry` gives up no result because one of them has been removed. */
  inputsOf?(item: Item<T['data']>): string[];
  /** For an item with one result, which the task publishes. */
  resultPath?(item: Item<T['data']>, job: Job<T['settings']>): string | undefined;
  /** For a result that is a folder in which users keep files too: the names of those that were written for it. */
  filesOf?(result: T['result'], job: Job<T['settings']>): string[];
  /** Which files of such a folder `--overwrite` may replace, if there is no record of it. */
  looksOwn?(name: string, job: Job<T['settings']>): boolean;
  /** Whether it keeps the results whose inputs are gone. If not, a plan that would replace those is refused. */
  keepsResults?: boolean;
  /** The results that stay in the output though their inputs are gone, or no longer named. */
  listKept?(items: readonly Item<T['data']>[], run: Run<T>): Promise<KeptResult[]> | KeptResult[];
  /** For items that publish results themselves: those that are there or on record. */
  listResults?(items: readonly Item<T['data']>[], run: Run<T>): Promise<ResultSlot[]> | ResultSlot[];
  /** Whether the item's results still look like what was recorded. May throw if nothing is there. */
  isIntact?(item: Item<T['data']>, result: T['result'], run: Run<T>): Promise<boolean> | boolean;
  /** Whether this run does an item again that another run has finished. */
  mustRepeat?(item: Item<T['data']>, result: T['result'], run: Run<T>): boolean;
  /** What a result lacks, and whether this run's flags accept that. */
  gapsOf?(item: Item<T['data']>, result: T['result'], run: Run<T>): Gap[];
  /** For a kind whose tasks have one item each, which is itself many of `unit`: how far it has come. */
  progressOf?(item: Item<T['data']>, job: Job<T['settings']>): InnerProgress;
  /** The same for a task that is not running, from its results as they are now. */
  recount?(item: Item<T['data']>, run: Run<T>): Promise<InnerProgress>;
  /** What is wrong with the whole output of a job that is complete, though each item is done. */
  findFlaw?(run: Run<T>): Promise<string | undefined>;
  /** Called when a new generation of the plan is in place, before any task can start on it. */
  onPlanned?(items: readonly Item<T['data']>[], run: Run<T>, claimant: Claimant): Promise<void> | void;
  /** Called once the folder has been brought from an older format, for records that only the kind can convert. */
  afterMigration?(run: Run<T>): Promise<void>;
  /** The tuning for `retry`, from that of the last run and a new `--workers`. It may refuse. */
  retune?(earlier: Run<T>['tuning'], workers: number | undefined): Run<T>['tuning'];
  start(run: Run<T>): Promise<Runner<T>> | Runner<T>;
}

export interface InnerProgress {
  total: number;
  done: number;
  failed: number;
  /** The first few failures. */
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

/** What a finished result lacks. Only a flag makes that acceptable. */
export interface Gap extends Failure {
  isAllowed: boolean;
  /** Whether its cause may pass, so that every later run tries the item again. */
  isTransient?: boolean;
}

export interface KeptResult {
  /** The input that it was made from. */
  source: string;
  /** The folder, shard or file that holds it. */
  output: string;
}

export interface Warning {
  source: string;
  message: string;
}

/** The options of every command that runs as a job. */
export type JobOptions = Checked<typeof JOB> & Control & { workers?: number };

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
  /** The inputs and outputs, such as `pipe:` commands, for which earlier results were kept with no way to check them. */
  unchecked?: string[];
  /** The results that stay in the output though their inputs are gone, or no longer named. */
  kept?: KeptResult[];
  slurm?: SlurmReport;
  seconds: number;
}
