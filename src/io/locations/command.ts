// `pipe:CMD`: a shell command's output as an input, or its input as an output.
import { spawn, type StdioOptions } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { startChild } from '../process/child.js';
import { type ByteSource, chunksOf, fromStream, untilAborted, writeTo } from '../bytes/chunks.js';
import { type Command, quoteForShell, withComplaint } from '../process/command.js';
import { describeError } from '../errors.js';
import { removeTree } from '../fs/files.js';
import { scrub, shownName } from '../redact.js';
import type { ByteSink } from '../bytes/sink.js';
import { FileLocation } from './file.js';
import { type Found, listByBraces, Location, type Destination, type PublishSettings } from './location.js';

const PREFIX = 'pipe:';
/** The start of a name that runs its command in a given folder. */
const ANCHOR = /^pipe:cd '.*?' \|\| exit\n/s;
const UPLOAD_TRIES = 4;
const FIRST_PAUSE_MS = 500;
/** The shell's status when a writer in the command's own pipeline dies of SIGPIPE, because its reader had enough. */
const CLOSED_PIPE_STATUS = 141;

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

export class CommandLocation extends Location implements Destination {
  readonly scheme = 'command';
  readonly name: string;

  constructor(
    private readonly given: string,
    private readonly cwd?: string,
    readonly label = shownName(given.replace(ANCHOR, PREFIX)),
  ) {
    super();
    this.name = cwd === undefined ? given : `${PREFIX}cd ${quoteForShell(cwd)} || exit\n${given.slice(PREFIX.length)}`;
  }

  override list(): Promise<Found[]> {
    return listByBraces(this.given, (name) => new CommandLocation(name, this.cwd));
  }

  open(): Promise<ByteSource> {
    const child = this.start(['ignore', 'pipe', 'pipe']);
    const outcome = async (streamError: unknown): Promise<void> => {
      const failure = await child.ended;
      if (failure && failure.fault.child?.status !== CLOSED_PIPE_STATUS) throw failure;
      if (streamError) throw streamError;
    };
    return Promise.resolve(fromStream(child.process.stdout ?? Readable.from([]), outcome, child.stop));
  }

  override create(): Promise<ByteSink> {
    const child = this.start(['pipe', 'inherit', 'pipe']);
    const { pid, stdin } = child.process;
    stdin?.on('error', () => undefined);
    if (pid !== undefined) void child.ended.then(startKeeper(pid, stdin as Socket));
    return Promise.resolve({
      async write(bytes): Promise<void> {
        try {
          await writeTo(stdin!, bytes);
        } catch {
          throw (await child.ended) ?? new Error('the command ended before it had read everything');
        }
      },
      async commit(): Promise<void> {
        stdin?.end();
        const failure = await child.ended;
        if (failure) throw failure;
      },
      async abort(): Promise<void> {
        await child.stop();
        stdin?.destroy();
      },
    });
  }

  exists(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  async publish(built: string, record: () => void, { signal, onNotice }: PublishSettings): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const sink = await this.create();
      try {
        for await (const chunk of chunksOf(await new FileLocation(built).open()))
          await untilAborted(sink.write(chunk), signal);
        await untilAborted(sink.commit(), signal);
        break;
      } catch (error) {
        await sink.abort();
        signal?.throwIfAborted();
        const cause = `${this.label}: ${describeError(error)}`;
        if (attempt === UPLOAD_TRIES) throw new Error(`${cause} (tried ${UPLOAD_TRIES} times)`);
        onNotice?.(`trying again: ${cause}`);
      }
      await sleep(FIRST_PAUSE_MS * 2 ** (attempt - 1), undefined, { signal });
    }
    record();
    await removeTree(built);
  }

  /** With bash, a failure anywhere in a pipeline fails the command. */
  private start(stdio: StdioOptions): Command {
    const [shell, ...options] = existsSync('/bin/bash') ? ['/bin/bash', '--norc', '-o', 'pipefail'] : ['/bin/sh'];
    const child = startChild(shell, [...options, '-c', this.name.slice(PREFIX.length)], { stdio });
    return withComplaint(child, 'the command', (text) => scrub(text, this.name));
  }
}
