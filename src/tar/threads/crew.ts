// The threads of one run of a job, which are sent on errands. A thread starts only when one needs it.
import { setMaxListeners } from 'node:events';
import { MessageChannel, receiveMessageOnPort } from 'node:worker_threads';
import { untilAborted } from '../../io/bytes/chunks.js';
import type { Control } from '../../io/control.js';
import { errorCode, RefusedError } from '../../io/errors.js';
import { type ErrandName, type Given, type NewsOf, type Outcome, runErrand } from './errands.js';
import type { Answer, Word } from './service.js';
import { Threads } from './threads.js';

/** How long an errand may take to stop, before its thread is ended. */
const STOP_MS = 1000;

/** What it gives is the answer to `ask`. If it throws, the errand is stopped and fails with that error. */
type OnNews<Name extends ErrandName> = (news: NewsOf<Name>) => unknown;

export class Crew {
  private readonly threads = new Threads();
  readonly cores = this.threads.most;

  constructor(private readonly control: Control) {}

  /** All its news has come by the time that it ends. `signal` stops this errand alone. */
  async onThread<Name extends ErrandName>(
    name: Name,
    given: Given<Name>,
    onNews?: OnNews<Name>,
    signal?: AbortSignal,
  ): Promise<Outcome<Name>> {
    const stopping = new AbortController();
    const signals = [this.control.signal, signal].filter((one) => one !== undefined);
    const follow = (): void => stopping.abort(signals.find((one) => one.aborted)!.reason);
    for (const one of signals) one.throwIfAborted();
    for (const one of signals) {
      setMaxListeners(0, one); // every errand listens
      one.addEventListener('abort', follow);
    }
    const { port1: port, port2: farPort } = new MessageChannel();
    const hear = async (word: Word): Promise<void> => {
      try {
        if ('notice' in word) return this.control.onNotice?.(word.notice);
        if (stopping.signal.aborted) return;
        const heard = onNews?.(word.news as NewsOf<Name>);
        if (word.isQuestion) port.postMessage({ answer: await heard } satisfies Answer);
      } catch (error) {
        stopping.abort(error);
      }
    };
    port.on('message', (word: Word) => void hear(word));
    const thread = this.threads.take();
    const running = thread.callTransferring([farPort], 'runErrand', name, given, farPort);
    try {
      return (await untilAborted(running, stopping.signal)) as Outcome<Name>;
    } catch (error) {
      if (stopping.signal.aborted) {
        // Its files are about to be removed, so it must have stopped writing them.
        port.postMessage('stop' satisfies Answer);
        const timer = setTimeout(() => this.threads.dismiss(thread), STOP_MS);
        await running.catch(() => undefined).finally(() => clearTimeout(timer));
      }
      throw errorCode(error) === 'REFUSED' ? new RefusedError((error as Error).message) : error;
    } finally {
      thread.load--;
      for (let left; (left = receiveMessageOnPort(port));) void hear(left.message as Word);
      port.close();
      for (const one of signals) one.removeEventListener('abort', follow);
      stopping.signal.throwIfAborted();
    }
  }

  /** `onThread`, for work that is not worth one. */
  readonly here: Crew['onThread'] = async (name, given, onNews, stop) => {
    const { signal: own, onNotice } = this.control;
    const signal = own && stop ? AbortSignal.any([own, stop]) : (own ?? stop);
    const tell = (news: unknown): unknown => onNews?.(news as never);
    return (await runErrand(name, given, { signal, onNotice, tell })) as never;
  };

  close(): Promise<void> {
    return this.threads.close();
  }
}

/** For `Workspace.shared`. */
export const crewOf = (control: Control): Crew => new Crew(control);
