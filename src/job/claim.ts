// Who is working on what. A claim is a file with a unique name. Its maker then looks for rivals, and steps back if it
// finds one, so two can never both go on. No lock call is needed, and a dead owner's file is simply ignored.
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, ifExists } from '../io/errors.js';
import { listFolder, rename, temporaryName } from '../io/files.js';
import { paths } from './folder.js';
import { queryQueue } from './slurm/client.js';

export interface Owner {
  host: string;
  /** Containers can share a host name and not their process ids. */
  pidSpace: string;
  pid: number;
  /** Tells a process from a later one with the same id. */
  startTicks?: string;
  slurmJob?: string;
  slurmRestarts?: number;
}

export interface Claim {
  name: string;
  owner: Owner;
}

const HEARTBEAT_MS = 20_000;
/** An owner on another host, of which nothing else is known, is gone after this long without a heartbeat. */
const SILENCE_MS = 150_000;
const TRIES = 8;

/** The start time of a running process, or undefined if it is gone or there is no /proc. */
function startTicksOf(pid: number): string | undefined {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return fields[0] === 'Z' ? 'ended' : fields[19];
  } catch {
    return undefined;
  }
}

function thisOwner(): Owner {
  const { SLURM_JOB_ID, SLURM_RESTART_COUNT } = process.env;
  return {
    host: hostname(),
    pidSpace: ifExists(() => fs.readlinkSync('/proc/self/ns/pid')) ?? '',
    pid: process.pid,
    startTicks: startTicksOf(process.pid),
    slurmJob: SLURM_JOB_ID,
    slurmRestarts: SLURM_JOB_ID ? Number(SLURM_RESTART_COUNT ?? 0) : undefined,
  };
}

function isProcessAlive({ pid, startTicks }: Owner): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (errorCode(error) !== 'EPERM') return false;
  }
  return (startTicksOf(pid) ?? startTicks) === startTicks;
}

export function describeOwner({ host, pid, slurmJob }: Owner): string {
  return `process ${pid} on ${host}${slurmJob ? ` (Slurm job ${slurmJob})` : ''}`;
}

function readOwner(path: string): { owner: Owner; silentMs: number } | undefined {
  try {
    const owner = JSON.parse(fs.readFileSync(path, 'utf8')) as Owner;
    return owner.pid > 0 ? { owner, silentMs: Date.now() - fs.statSync(path).mtimeMs } : undefined;
  } catch {
    return undefined;
  }
}

interface ClaimFilter {
  name?: string;
  /** A file to pass over. */
  except?: string;
  /** Spares Slurm's controller a call, at the price of a late answer. */
  trustsHeartbeat?: boolean;
}

let lastAsked: { ids: string; at: number; running: Promise<Set<string> | undefined> } | undefined;

/** Which of these Slurm jobs run. Taking a claim asks several times in a row, so an answer is kept for a moment. */
function runningJobs(ids: readonly string[]): Promise<Set<string> | undefined> {
  if (lastAsked?.ids !== ids.join() || Date.now() - lastAsked.at > 2000) {
    const rows = queryQueue(ids.map((id) => ({ id })));
    const running = rows.then(
      (found) => found && new Set(found.filter(({ phase }) => phase === 'running').map(({ id }) => id)),
    );
    lastAsked = { ids: ids.join(), at: Date.now(), running };
  }
  return lastAsked.running;
}

/** The claims whose owners are still at work. */
export async function liveClaims(folder: string, filter: ClaimFilter = {}): Promise<Claim[]> {
  const self = thisOwner();
  const [here, elsewhere]: Claim[][] = [[], []];
  for (const file of listFolder(paths.claims(folder))) {
    const name = file.split('.')[0];
    if (name === '' || file === filter.except || name !== (filter.name ?? name)) continue;
    const found = readOwner(join(paths.claims(folder), file));
    if (!found) continue;
    const { owner, silentMs } = found;
    const isEarlierSelf =
      owner.slurmJob !== undefined && owner.slurmJob === self.slurmJob && owner.slurmRestarts !== self.slurmRestarts;
    if (owner.host === self.host && owner.pidSpace === self.pidSpace) {
      if (isProcessAlive(owner)) here.push({ name, owner });
    } else if (silentMs < SILENCE_MS && !isEarlierSelf) elsewhere.push({ name, owner });
  }
  const ids = filter.trustsHeartbeat ? [] : elsewhere.flatMap(({ owner }) => owner.slurmJob ?? []);
  const running = ids.length > 0 ? await runningJobs(ids) : undefined;
  return [
    ...here,
    ...elsewhere.filter(({ owner }) => owner.slurmJob === undefined || (running?.has(owner.slurmJob) ?? true)),
  ];
}

/** Takes a claim. Gives the function that releases it, or the rival that holds it. */
export async function takeClaim(
  folder: string,
  name: string,
  trustsHeartbeat = false,
): Promise<{ release: () => void } | { rival: Owner }> {
  fs.mkdirSync(paths.claims(folder), { recursive: true });
  const file = `${name}.${randomBytes(6).toString('hex')}.json`;
  const path = join(paths.claims(folder), file);
  for (let attempt = 1; ; attempt++) {
    const [holder] = await liveClaims(folder, { name, trustsHeartbeat });
    if (holder && attempt >= TRIES) return { rival: holder.owner };
    if (!holder) {
      const earlier = listFolder(paths.claims(folder)).filter((other) => other.startsWith(`${name}.`));
      const temporary = temporaryName(path);
      fs.writeFileSync(temporary, JSON.stringify(thisOwner()));
      rename(temporary, path);
      if ((await liveClaims(folder, { name, except: file, trustsHeartbeat })).length === 0) {
        for (const dead of earlier) fs.rmSync(join(paths.claims(folder), dead), { force: true });
        return { release: keepAlive(path) };
      }
      fs.rmSync(path, { force: true });
    }
    await sleep(Math.random() * 10 * attempt); // a rival may be stepping back too
  }
}

function keepAlive(path: string): () => void {
  const timer = setInterval(() => fs.utimes(path, new Date(), new Date(), () => undefined), HEARTBEAT_MS).unref();
  return () => {
    clearInterval(timer);
    fs.rmSync(path, { force: true });
  };
}
