// The steps of `cat` in a job that extracts. They are planned before there is any piece, and learn their inputs from the
// records of the phase before them.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { fileVersion, listFolder, removeIfEmpty, removeTree, statIfExists } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import { readResults } from '../../job/run/survey.js';
import { shortHash } from '../../job/store/folder.js';
import type { Item, Run, Runner, Workspace } from '../../job/types.js';
import { MAX_SPLITS, SAMPLES_PER_SPLIT } from '../../tar/batch/batch.js';
import type { CatSource } from '../../tar/cat/options.js';
import { catPhasedKind, planPhases } from '../../tar/cat/phased-kind.js';
import { seedOf } from '../../tar/cat/pipeline.js';
import { type CatPhasesTypes, shardVersionOf, type Step, type StepResults } from '../../tar/cat/steps.js';
import type { Output } from '../../tar/output/names.js';
import { ShardStore } from '../../tar/output/store.js';
import { newTotals } from '../../tar/totals.js';
import type { ItemResult } from '../report.js';
import { STEP_LABELS } from '../step-labels.js';
import { paysInPlace, splitOfShard } from './restore.js';
import {
  emptyShelf,
  openLedger,
  type OpenLedger,
  pathOfPiece,
  type Piece,
  readPiece,
  shelfFolder,
  shelvedPieces,
} from './shelf.js';
import { MIX_PHASES, mixingOf, STEP } from './view.js';

/** Each makes sorted runs that every writer reads from, so more would only slow those. */
const MAX_SCATTERS = 1024;
/** The steps share out their memory by the planned sizes, and the true ones are not known yet. */
const USUAL_PIECE_BYTES = 128 << 20;

/** `scatters` and `tasks` say how the work is divided. */
export type MixItem = Item<Step & { scatters: number; tasks: number }>;
/** `from` is a hash of all that the step was given, and `files` one of the versions that writers will expect of the pieces. */
export type MixResult = Partial<CatPhasesTypes['result']> & { from?: string; files?: string };

/** `groups` is the number of items that make pieces. */
export function planSteps(output: Output, groups: number, tasks: number): MixItem[][] {
  if ((output.splits?.length ?? 0) > MAX_SPLITS)
    throw new RefusedError(
      `-s all and --max-size take at most ${MAX_SPLITS} splits; leave them out, and run "shardmill cat" on each split`,
    );
  const scatters = Math.min(groups, MAX_SCATTERS);
  const shards = Array.from({ length: scatters }, (_, index) => ({
    name: '',
    label: `${STEP_LABELS.sort} ${index}`,
    index,
  }));
  const sizes = shards.map(() => Math.ceil((groups * USUAL_PIECE_BYTES) / scatters));
  const inputs = { source: { groups: [shards] }, sizes, version: 'any', streams: [], needsStdin: false };
  return planPhases(inputs, output, '', tasks).map((items) =>
    items.map((item) => ({ ...item, id: STEP + item.id, version: 'any', data: { ...item.data, scatters, tasks } })),
  );
}

export interface Shelved {
  pieces: Piece[];
  /** A hash of them. */
  version: string;
}

const versionOfPieces = (pieces: readonly Piece[]): string => shortHash(JSON.stringify(pieces));

/** The pieces as the records have them. Throws unless the phase that makes them is complete. */
export async function readShelved(run: Run): Promise<Shelved> {
  const results = await readResults<unknown, ItemResult>(run, run.job.plan.phases.length - MIX_PHASES - 1);
  const numbers = results.flatMap(({ result }) => result.parts.map(Number)).sort((a, b) => a - b);
  const pieces = numbers.map((shard) => readPiece(run.job, shard));
  if (!pieces.every((piece) => piece !== undefined)) throw new Error('the samples of some videos are being made again');
  return { pieces, version: versionOfPieces(pieces) };
}

function sourceOf({ pieces }: Shelved, output: Output, { job }: Run): CatSource {
  const counts = new Map<number, number>();
  const sampleBytes = sumOf(pieces, ({ bytes }) => bytes) / sumOf(pieces, ({ samples }) => samples);
  return {
    inPlace: paysInPlace(pieces, job) ? { sampleBytes } : undefined,
    groups: [
      pieces.map(({ shard }, index) => {
        const name = pathOfPiece(job, output, shard);
        return { name, label: name, index };
      }),
    ],
    pieces: pieces.map(({ shard, samples }) => {
      if (samples > SAMPLES_PER_SPLIT)
        throw new Error(
          `a group of videos gave over ${SAMPLES_PER_SPLIT} samples; give -s all a smaller --videos-per-shard, with --overwrite`,
        );
      const split = splitOfShard(shard);
      const before = counts.get(split) ?? 0;
      counts.set(split, before + samples);
      return { before, split };
    }),
  };
}

function withVersions(source: CatSource): CatSource {
  const shards = source.groups[0].map((shard) => {
    const stats = statIfExists(shard.name);
    return { ...shard, version: stats && fileVersion(stats) };
  });
  return { ...source, groups: [shards] };
}

const filesOf = ({ data }: Item<Step>): string | undefined =>
  data.step === 'settle' ? shortHash(JSON.stringify(data.source.groups)) : undefined;

/** What the steps of one process know. */
export class Mix {
  private readonly cat: Run<CatPhasesTypes>;
  private readonly store: ShardStore;
  private readonly work: string;
  private readonly from: string;
  private source: CatSource | undefined;
  private settled: Promise<OpenLedger | undefined> | undefined;

  /** `data` is that of any step. */
  constructor(
    private readonly run: Run,
    private readonly shelved: Shelved,
    { output, scatters, tasks }: MixItem['data'],
  ) {
    // A piece that cannot be read is no bad input, so --on-error does not apply.
    const { fsync, runId } = run.tuning;
    this.cat = { ...run, job: mixingOf(run.job, output), tuning: { fsync, runId }, cache: {} };
    this.store = new ShardStore(this.cat, output);
    this.work = join(shelfFolder(run.job), 'work');
    this.from = shortHash(JSON.stringify([shelved.version, this.work, scatters, tasks]));
  }

  /** The ledger, if the output is whole and made of these pieces. Only the last step may then have anything to do. */
  findSettled(): Promise<OpenLedger | undefined> {
    const ledger = openLedger(this.run.job);
    const isOfThese = (): boolean => ledger !== undefined && versionOfPieces(ledger.pieces) === this.shelved.version;
    return (this.settled ??= (async () => (isOfThese() && (await ledger!.isWhole()) ? ledger : undefined))());
  }

  async isIntact(item: MixItem, result: MixResult): Promise<boolean> {
    const { job } = this.cat;
    const ledger = await this.findSettled();
    if (item.data.step === 'finish')
      return (
        ledger !== undefined &&
        result.from === this.shelved.version &&
        shelvedPieces(job, ledger).length === 0 &&
        !existsSync(this.work) &&
        !(await this.store.lacksIndex(job.plan.settings.index))
      );
    if (ledger) return true;
    if (result.from !== this.from) return false;
    const own = this.forCat(item);
    return result.files === filesOf(own) && catPhasedKind.isIntact!(own, result as CatPhasesTypes['result'], this.cat);
  }

  startCat(): Promise<Runner<CatPhasesTypes>> | Runner<CatPhasesTypes> {
    return catPhasedKind.start(this.cat);
  }

  async do(item: MixItem, workspace: Workspace, runCat: Runner<CatPhasesTypes>['run']): Promise<MixResult> {
    const { step } = item.data;
    const settled = await this.findSettled();
    if (settled) return step === 'finish' ? this.finishAgain(settled, workspace) : {};
    if (step === 'settle') await this.assertOfThese(0);
    if (step === 'write') await this.assertOfThese(1);
    if (step === 'finish') await this.assertOfThese(2);
    const own = this.forCat(item);
    const { result } = await runCat(own, workspace);
    if (step !== 'finish') return { ...result, from: this.from, files: filesOf(own) };

    const { job } = this.cat;
    const { pieces } = this.shelved;
    const { shards } = result as StepResults['finish'];
    const [made, written] = [pieces, shards].map((all) => sumOf<{ samples: number }>(all, ({ samples }) => samples));
    if (made !== written)
      throw new Error(`the videos gave ${made} samples, and the shards have ${written}; --overwrite makes them anew`);
    const seed = job.plan.settings.shuffle ? seedOf(job) : undefined;
    const version = shardVersionOf(job, own, false)!;
    const ledger = { pieces, seed, output: own.data.output, shards: this.store.numbersOf(shards), version };
    await this.clearUp(ledger, workspace);
    return { ...result, from: this.shelved.version };
  }

  private async finishAgain(ledger: OpenLedger, workspace: Workspace): Promise<MixResult> {
    const { index } = this.cat.job.plan.settings;
    const shards = await this.store.finish(ledger.shards, ledger.version, index, workspace);
    await this.clearUp(ledger, workspace);
    return { shards, totals: newTotals(), from: this.shelved.version };
  }

  /** It also removes what killed tasks left. */
  private async clearUp(ledger: Parameters<typeof emptyShelf>[1], workspace: Workspace): Promise<void> {
    const folder = shelfFolder(this.run.job);
    emptyShelf(this.run.job, ledger, workspace);
    for (const name of listFolder(folder)) if (name.startsWith('.shardmill.')) await removeTree(join(folder, name));
    await removeTree(this.work);
    removeIfEmpty(folder);
  }

  /** Under --task, a share may make its videos again while another goes on with these steps. */
  private async assertOfThese(phase: number): Promise<void> {
    const results = await readResults<Step, MixResult>(this.cat, phase);
    if (results.some(({ result }) => result.from !== this.from))
      throw new Error('the samples of some videos were made again meanwhile; run the command again');
  }

  private forCat({ id, data, ...item }: MixItem): Item<Step> {
    const own = { ...item, id: id.slice(STEP.length), version: this.shelved.version };
    if (data.step !== 'scatter' && data.step !== 'settle') return { ...own, data: { ...data, work: this.work } };
    const source = (this.source ??= sourceOf(this.shelved, data.output, this.run));
    if (data.step === 'settle') return { ...own, data: { ...data, work: this.work, source: withVersions(source) } };
    const [[{ index }]] = data.source.groups;
    const [all] = source.groups;
    const [from, to] = [index, index + 1].map((part) => Math.floor((part * all.length) / data.scatters));
    return { ...own, data: { ...data, work: this.work, source: { ...source, groups: [all.slice(from, to)] } } };
  }
}
