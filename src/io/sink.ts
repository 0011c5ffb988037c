// Outputs that appear whole or not at all: a file, stdout, or `pipe:CMD`.
import { spawn } from 'node:child_process';
import * as fs from 'node:fs';
import type { Socket } from 'node:net';
import { hostname } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { writeTo } from './chunks.js';
import { isCommand, startCommand } from './command.js';
import { describeError, errorCode, ifExists } from './errors.js';
import { flushToDisk, listFolder, rename } from './files.js';

export interface ByteSink {
  /** One at a time. The bytes are the caller's again when it resolves. */
  write(bytes: Buffer): Promise<void>;
  commit(): Promise<void>;
  /** Publishes nothing more. It never throws. */
  abort(): Promise<void>;
}

/** Writes straight to `path`, which is a scratch file or a device. */
export async function openPlainFile(path: string, flush = false): Promise<ByteSink> {
  const handle = await fs.promises.open(path, 'w');
  return {
    async write(bytes): Promise<void> {
      for (let at = 0; at < bytes.length;) at += (await handle.write(bytes, at)).bytesWritten;
    },
    async commit(): Promise<void> {
      if (flush) await handle.sync();
      await handle.close();
    },
    abort: () => handle.close().catch(() => undefined),
  };
}

function isGone(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) === 'ESRCH';
  }
}

let temporaries = 0;

/** A hidden, unused name in `folder` that names this process. What killed processes left under that label is removed. */
export function ownTemporary(folder: string, label: string): string {
  const prefix = `.${label.slice(0, 60)}.${hostname()}-`;
  for (const name of listFolder(folder)) {
    const pid = name.startsWith(prefix) && /^(\d+)-\d+\.tmp$/.exec(name.slice(prefix.length))?.[1];
    if (pid && isGone(Number(pid))) fs.rmSync(join(folder, name), { recursive: true, force: true });
  }
  return join(folder, `${prefix}${process.pid}-${temporaries++}.tmp`);
}

async function openFile(name: string, flush: boolean): Promise<ByteSink> {
  if (ifExists(() => fs.statSync(name).isFile()) === false) return openPlainFile(name);
  const path = ifExists(() => fs.realpathSync(name)) ?? name;
  fs.mkdirSync(dirname(path), { recursive: true });
  const temporary = ownTemporary(dirname(path), basename(path));
  const file = await openPlainFile(temporary, flush);
  return {
    write: (bytes) => file.write(bytes),
    async commit(): Promise<void> {
      await file.commit();
      rename(temporary, path);
      if (flush) flushToDisk(dirname(path));
    },
    async abort(): Promise<void> {
      await file.abort();
      fs.rmSync(temporary, { force: true });
    },
  };
}

/**
 * An uploader takes the end of its input for success, so it must die first. If we are killed, the keeper still holds
 * the command's input open while it kills the command.
 */
function startKeeper(pid: number, input: Socket): () => void {
  const script = `trap '' INT TERM HUP; read -r done || kill -s KILL -- "-$0"`;
  const keeper = spawn('/bin/sh', ['-c', script, String(pid)], {
    stdio: ['pipe', 'ignore', 'ignore', input],
    detached: true,
  });
  keeper.on('error', () => undefined).stdin?.on('error', () => undefined);
  return () => keeper.stdin?.end('done\n');
}

function openCommand(name: string): ByteSink {
  const child = startCommand(name, ['pipe', 'inherit', 'pipe']);
  const { pid, stdin } = child.process;
  stdin?.on('error', () => undefined);
  if (pid !== undefined) void child.ended.then(startKeeper(pid, stdin as Socket));

  return {
    async write(bytes): Promise<void> {
      try {
        await writeTo(stdin!, bytes);
      } catch {
        throw new Error((await child.ended) ?? 'the command ended before it had read everything');
      }
    },
    async commit(): Promise<void> {
      stdin?.end();
      const failure = await child.ended;
      if (failure) throw new Error(failure);
    },
    async abort(): Promise<void> {
      child.kill();
      await child.ended;
      stdin?.destroy();
    },
  };
}

function openStdout(): ByteSink {
  const ignore = (): void => undefined; // a failed write rejects
  process.stdout.on('error', ignore);
  const release = (): Promise<void> => Promise.resolve(void process.stdout.off('error', ignore));
  return { write: (bytes) => writeTo(process.stdout, bytes), commit: release, abort: release };
}

export async function openSink(name: string, flush = false): Promise<ByteSink> {
  if (name === '-') return openStdout();
  if (isCommand(name)) return openCommand(name);
  return openFile(name, flush).catch((error: unknown) => {
    throw new Error(`cannot write ${name}: ${describeError(error)}`);
  });
}
