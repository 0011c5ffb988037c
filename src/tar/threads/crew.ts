// The threads of one run of a job, which are sent on errands. A thread starts only when one needs it.
import { MessageChannel, receiveMessageOnPort } from 'node:worker_threads';
import { untilAborted } from '../../io/bytes/chunks.js';
import type { Control } from '../../io/control.js';
import { errorCode, RefusedError } from '../../io/errors.js';
import type { ErrandName, Given, NewsOf, Outcome } from './errands.js';
import type { Word } from './service.js';
import { Threads } from './threads.js';

export class Crew {
  private readonly threads = new Threads();
  readonly cores = this.threads.most;

  constructor(private readonly control: Control) {}

  /** All its news has come by the time that it ends. */
  async onThread<Name extends ErrandName>(
    name: Name,
    given: Given<Name>,
    onNews?: (news: NewsOf<Name>) => void,
  ): Promise<Outcome<Name>> {
    const { signal, onNotice } = this.control;
    signal?.throwIfAborted();
    const { port1: port, port2: farPort } = new MessageChannel();
    // A caller's own function may throw, and its error is then the errand's.
    const broken = new AbortController();
    const hear = (word: Word): void => {
      try {
        if ('notice' in word) onNotice?.(word.notice);
        else onNews?.(word.news as NewsOf<Name>);
      } catch (error) {
        broken.abort(error);
      }
    };
    const stopped = AbortSignal.any([broken.signal, ...(signal ? [signal] : [])]);
    port.on('message', hear);
    const thread = this.threads.take();
    const running = thread.callTransferring([farPort], 'runErrand', name, given, farPort);
    try {
      return (await untilAborted(running, stopped)) as Outcome<Name>;
    } catch (error) {
      // Its files are about to be removed, so it must have stopped writing them.
      if (stopped.aborted) await thread.close();
      throw errorCode(error) === 'REFUSED' ? new RefusedError((error as Error).message) : error;
    } finally {
      thread.load--;
      for (let left; (left = receiveMessageOnPort(port));) hear(left.message as Word);
      port.close();
      stopped.throwIfAborted();
    }
  }

  close(): Promise<void> {
    return this.threads.close();
  }
}

/** For `Workspace.shared`. */
export const crewOf = (control: Control): Crew => new Crew(control);
