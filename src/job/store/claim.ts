// Who is working on what. A claim is a file with a unique name. Its maker then looks for rivals, and steps back if it
// finds one, so two can never both go on. No lock call is needed, and a dead owner's file is simply ignored.
// Whoever takes over removes that file, which is how an owner that was only paused learns that it has lost.
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, RefusedError } from '../../io/errors.js';
import { concerning } from '../../io/faults.js';
import { listFolder, readJson, writeDurably } from '../../io/fs/files.js';
import { isAlive, type ProcessName, thisProcess } from '../../io/process/identity.js';
import { paths } from './folder.js';
import { isPaused, queryQueue, type QueueRow } from '../slurm/client.js';

export interface Owner extends ProcessName {
  slurmJob?: string;
  slurmRestarts?: number;
}

export interface Claim {
  name: string;
  owner: Owner;
}

export interface HeldClaim {
  /** Unique among all claims. */
  id: string;
  /** Throws if another run has taken over. */
  assertClaim: () => void;
  release(): void;
}

export class ClaimLostError extends Error {}

/** The name of the claim on a job's plan. A task's claim has the task's rank for a name. */
export const PLAN_CLAIM = 'plan';

/** Waits before another try at a claim, for a time that differs between rivals. */
export const pause = (signal: AbortSignal | undefined): Promise<void> =>
  sleep(100 + Math.random() * 400, undefined, { signal });

const HEARTBEAT_MS = 20_000;
/** How long a claim from another host lasts without a heartbeat, if Slurm knows nothing of its owner. */
const SILENCE_MS = 150_000;
const TRIES = 8;

function thisOwner(): Owner {
  const { SLURM_JOB_ID, SLURM_RESTART_COUNT } = process.env;
  return {
    ...thisProcess(),
    slurmJob: SLURM_JOB_ID,
    slurmRestarts: SLURM_JOB_ID ? Number(SLURM_RESTART_COUNT ?? 0) : undefined,
  };
}

export function describeOwner({ host, pid, slurmJob }: Owner): string {
  return `process ${pid} on ${host}${slurmJob ? ` (Slurm job ${slurmJob})` : ''}`;
}

/** Undefined if the claim is gone. An error in reading it is no sign of that, and is thrown. */
function readOwner(path: string): { owner: Owner; silentMs: number } | undefined {
  try {
    const owner = readJson<Owner>(path);
    return owner && owner.pid > 0 ? { owner, silentMs: Date.now() - fs.statSync(path).mtimeMs } : undefined;
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ESTALE') return undefined;
    throw concerning('cannot tell whether another run is at work', error);
  }
}

interface ClaimFilter {
  name?: string;
  /** A file to pass over. */
  except?: string;
  /** Takes a recent heartbeat as proof of life. That spares Slurm a call, but sees a death late. */
  trustsHeartbeat?: boolean;
}

let lastAsked: { ids: string; at: number; rows: Promise<QueueRow[] | undefined> } | undefined;

/** Taking a claim asks several times in a row, so an answer is kept for a moment. */
function askSlurm(ids: readonly string[]): Promise<QueueRow[] | undefined> {
  if (lastAsked?.ids !== ids.join() || Date.now() - lastAsked.at > 2000)
    lastAsked = { ids: ids.join(), at: Date.now(), rows: queryQueue(ids.map((id) => ({ id }))) };
  return lastAsked.rows;
}

/** The claims whose owners are still at work, or only paused. */
export async function liveClaims(folder: string, filter: ClaimFilter = {}): Promise<Claim[]> {
  const self = thisOwner();
  const live: Claim[] = [];
  const onSlurm: (Claim & { isSilent: boolean })[] = [];
  for (const file of listFolder(paths.claims(folder))) {
    const name = file.split('.')[0];
    if (name === '' || file === filter.except || name !== (filter.name ?? name)) continue;
    const found = readOwner(join(paths.claims(folder), file));
    if (!found) continue;
    const { owner } = found;
    const isSilent = found.silentMs >= SILENCE_MS;
    const isSeen = isAlive(owner);
    if (isSeen !== undefined || owner.slurmJob === undefined) {
      if (isSeen ?? !isSilent) live.push({ name, owner });
    } else if (owner.slurmJob === self.slurmJob && owner.slurmRestarts !== self.slurmRestarts) continue;
    else if (filter.trustsHeartbeat && !isSilent) live.push({ name, owner });
    else onSlurm.push({ name, owner, isSilent });
  }
  const rows = onSlurm.length > 0 ? await askSlurm(onSlurm.map(({ owner }) => owner.slurmJob!)) : undefined;
  const byId = new Map(rows?.map((row) => [row.id, row]));
  for (const { name, owner, isSilent } of onSlurm) {
    const row = byId.get(owner.slurmJob!);
    if (isSilent ? row && isPaused(row) : !rows || row?.activity === 'running') live.push({ name, owner });
  }
  return live;
}

export async function refuseIfClaimed(folder: string): Promise<void> {
  const [claim] = (await liveClaims(folder)).filter(({ name }) => /^\d+$/.test(name));
  if (claim) throw new RefusedError(`the job in ${folder} is being run by ${describeOwner(claim.owner)}; wait for it`);
}

/** Removes the claims on tasks that are not live, so that their owners publish nothing if they wake up. */
export async function revokeLapsed(folder: string): Promise<void> {
  const files = listFolder(paths.claims(folder)).filter((file) => /^\d/.test(file));
  const live = new Set((await liveClaims(folder)).map(({ name }) => name));
  for (const file of files)
    if (!live.has(file.split('.')[0])) fs.rmSync(join(paths.claims(folder), file), { force: true });
}

/** Takes a claim, or gives the rival that holds it. */
export async function takeClaim(
  folder: string,
  name: string,
  trustsHeartbeat = false,
): Promise<HeldClaim | { rival: Owner }> {
  fs.mkdirSync(paths.claims(folder), { recursive: true });
  const id = randomBytes(6).toString('hex');
  const file = `${name}.${id}.json`;
  const path = join(paths.claims(folder), file);
  for (let attempt = 1; ; attempt++) {
    const [holder] = await liveClaims(folder, { name, trustsHeartbeat });
    if (holder && attempt >= TRIES) return { rival: holder.owner };
    if (!holder) {
      const earlier = listFolder(paths.claims(folder)).filter((other) => other.startsWith(`${name}.`));
      writeDurably(path, JSON.stringify(thisOwner()), { flush: false });
      if ((await liveClaims(folder, { name, except: file, trustsHeartbeat })).length === 0) {
        for (const dead of earlier) fs.rmSync(join(paths.claims(folder), dead), { force: true });
        return hold(id, path, folder);
      }
      fs.rmSync(path, { force: true });
    }
    await sleep(Math.random() * 10 * attempt); // a rival may be stepping back too
  }
}

function hold(id: string, path: string, folder: string): HeldClaim {
  const timer = setInterval(() => fs.utimes(path, new Date(), new Date(), () => undefined), HEARTBEAT_MS).unref();
  return {
    id,
    assertClaim(): void {
      try {
        // Unlike a look at its attributes, this goes to the server on NFS.
        fs.utimesSync(path, new Date(), new Date());
      } catch (error) {
        if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'ESTALE') throw error;
        throw new ClaimLostError(`another run has taken over the job in ${folder} while this one was paused`);
      }
    },
    release(): void {
      clearInterval(timer);
      fs.rmSync(path, { force: true });
    },
  };
}
