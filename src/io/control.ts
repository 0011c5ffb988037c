/** How far a run has come. */
export interface Progress {
  /** What is counted, in the plural: `videos`, `samples`. */
  unit: string;
  /** Finished so far, including what earlier runs finished. */
  done: number;
  failed: number;
  /** Absent while unknown. */
  total?: number;
  /** More to show, such as each device's state. */
  detail?: string;
}

/** What every library function takes to be limited, stopped and watched. */
export interface Control {
  /** How many cores to use. Default: those that this process may run on. */
  cores?: number;
  /** Stops the run. The call cleans up, keeps finished items, and rejects with the signal's reason. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Receives what a person should read, one message at a time. */
  onNotice?: (message: string) => void;
}

/** How requests to a bucket are made. What is absent is left to the job's last run, or else to the default. */
export interface BucketAccess {
  signRequest?: boolean;
  requesterPays?: boolean;
}

/** How long to wait for our own signal after a child died of one: Slurm signals the whole job, and may reach us last. */
export const SIGNAL_LAG_MS = 200;

/** The reason with which the command line aborts a run. */
export class StoppedBySignal extends Error {
  constructor(readonly signal: NodeJS.Signals) {
    super(`stopped by ${signal}`);
  }
}
