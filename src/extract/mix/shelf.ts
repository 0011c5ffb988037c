// The shards of videos, called pieces here, wait on a shelf until the output is made of them. Their files then go, their
// records stay, and a ledger says how to get them back from the output. A piece counts as there while that can be done.
// Once it cannot, it reads as a damaged shard: its videos are decoded again, and a gone one is refused.
import { existsSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { currentCall } from '../../io/call.js';
import { RefusedError } from '../../io/errors.js';
import { fileVersion, readJson, removeTree, statIfExists, writeDurably } from '../../io/fs/files.js';
import { forgetListings } from '../../io/locations/store.js';
import type { Claimant } from '../../job/run/results.js';
import { besideOutput, placeOfOutput } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job, Shelf } from '../../job/types.js';
import { onShelf, type Output, shardPlace } from '../../tar/output/names.js';
import type { Stamp } from '../../tar/output/ownership.js';
import { ShardStore } from '../../tar/output/store.js';

/** It stands for the shuffle too: a release that orders samples otherwise must go on undoing this order. */
const LEDGER_FORMAT = 1;

export interface Piece {
  shard: number;
  /** The version in its record. */
  version: string;
  samples: number;
  bytes: number;
  crc: number;
}

/** What the output was last made of, and how. */
export interface Ledger {
  pieces: Piece[];
  /** Absent if the samples kept their order. */
  seed?: number;
  output: Output;
  /** The numbers of the output's shards, and the version in their records. */
  shards: number[];
  version: string;
}

export interface OpenLedger extends Ledger {
  versions: Map<number, string>;
  /** Whether the output is as the ledger describes it. */
  isWhole(): Promise<boolean>;
}

const recordsFolder = ({ folder }: Job): string => join(folder, 'shelf');
const ledgerPath = (job: Job): string => join(recordsFolder(job), 'ledger.json');

/** It is on the output's disk if that has one, since --logs-dir may name a small one. */
export function shelfFolder(job: Job): string {
  const { output } = job.plan;
  const isApart = placeOfOutput(output)?.canRename && dirname(job.folder) !== dirname(output);
  return isApart ? besideOutput(output, '.shelf', {}) : recordsFolder(job);
}

const patternOf = (job: Job): string => join(shelfFolder(job), '%06d.piece');

export const pathOfPiece = (job: Job, output: Output, shard: number): string =>
  shardPlace(onShelf(patternOf(job), output), shard).name;

/** Undefined if the shard has no record, or is to be made again. */
export function readPiece(job: Job, shard: number): Piece | undefined {
  const records = new ResultRecords<{ samples: number; bytes: number }, { stamp: Stamp }>(recordsFolder(job));
  const { version, result, notes } = records.read(shard) ?? {};
  if (!result || version === undefined) return undefined;
  return { shard, version, samples: result.samples, bytes: result.bytes, crc: notes!.stamp.crc! };
}

/** The ledger's pieces that have not been made again since. */
const standingPieces = (job: Job, { pieces }: Ledger): Piece[] =>
  pieces.filter(({ shard, version }) => readPiece(job, shard)?.version === version);

const hasFile = (job: Job, { output }: Ledger, { shard }: Piece): boolean =>
  existsSync(pathOfPiece(job, output, shard));

/** Those that still take room. */
export const shelvedPieces = (job: Job, ledger: Ledger): Piece[] =>
  standingPieces(job, ledger).filter((piece) => hasFile(job, ledger, piece));

/** Those of which the output has the only copy. */
export const absentPieces = (job: Job, ledger: Ledger): Piece[] =>
  standingPieces(job, ledger).filter((piece) => !hasFile(job, ledger, piece));

async function isOutputWhole(job: Job, ledger: Ledger): Promise<boolean> {
  const { output, shards, version } = ledger;
  const store = new ShardStore({ job, tuning: {}, cache: {} }, output);
  if (await store.keeps(shards, version)) return true;
  forgetListings(); // a bucket's listing may be older than the ledger
  if (await store.keeps(shards, version)) return true;
  if (absentPieces(job, ledger).length > 0)
    currentCall().control.onNotice?.(
      `a shard of ${job.plan.output} is missing or was changed; unless it is put back, all videos must be decoded again`,
    );
  return false;
}

const newLedgers = (): Map<string, OpenLedger | undefined> => new Map();

/** A call reads each edition of the ledger once. `job` is the whole job. */
export function openLedger(job: Job): OpenLedger | undefined {
  const path = ledgerPath(job);
  const stats = statIfExists(path);
  if (!stats) return undefined;
  const ledgers = currentCall().once(newLedgers);
  const key = `${path} ${stats.ino} ${fileVersion(stats)}`;
  if (ledgers.has(key)) return ledgers.get(key);
  const ledger = readJson<Ledger & { format: number }>(path);
  if (ledger && ledger.format > LEDGER_FORMAT)
    throw new RefusedError(`${path} has format ${ledger.format}, from a newer shardmill; upgrade to open it`);
  let looking: Promise<boolean> | undefined;
  const opened = ledger && {
    ...ledger,
    versions: new Map(ledger.pieces.map(({ shard, version }) => [shard, version])),
    isWhole: () => (looking ??= isOutputWhole(job, ledger)),
  };
  ledgers.set(key, opened);
  return opened;
}

export function shelfOf(job: Job): Shelf {
  return {
    pattern: patternOf(job),
    records: recordsFolder(job),
    async holds(shard, version) {
      const ledger = openLedger(job);
      return version !== undefined && ledger?.versions.get(shard) === version && ledger.isWhole();
    },
  };
}

/** Call it once the output is complete. */
export function emptyShelf(job: Job, ledger: Ledger, claimant: Claimant): void {
  const { pieces, seed, output, shards, version } = ledger;
  claimant.assertClaim();
  writeDurably(ledgerPath(job), JSON.stringify({ format: LEDGER_FORMAT, pieces, seed, output, shards, version }));
  for (const { shard } of shelvedPieces(job, ledger)) {
    claimant.assertClaim();
    rmSync(pathOfPiece(job, output, shard), { force: true });
  }
}

/** For a job that --overwrite has made into one without a shelf. */
export async function removeShelf(job: Job): Promise<void> {
  if (existsSync(recordsFolder(job)))
    for (const folder of [shelfFolder(job), recordsFolder(job)]) await removeTree(folder);
}
