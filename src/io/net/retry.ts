// When a request that failed is tried again, and for how long.
import { setTimeout as sleep } from 'node:timers/promises';
import { currentCall } from '../call.js';
import { FaultError } from '../faults.js';

const FIRST_PAUSE_SECONDS = 0.25;
const LONGEST_PAUSE_SECONDS = 30;
/** The time limit for a host that has never answered, which may be a typing mistake, and for errors that seldom pass. */
const BRIEF_SECONDS = 8;
/** A server that names its own pause is obeyed for this many times as long as we would try by ourselves. */
const TOLD_FACTOR = 12;
const NOTICE_AFTER_SECONDS = 5;
const retrySeconds = (): number => Number(process.env.SHARDMILL_RETRY_SECONDS || 300);

/** An error after which another try may succeed. */
export class TransientError extends Error {
  constructor(
    message: string,
    readonly advice: { waitSeconds?: number; isBrief?: boolean } = {},
  ) {
    super(message);
  }
}

interface Host {
  hasAnswered: boolean;
  /** Set once a request has given up on the host, so that the others do not each wait as long again. */
  isDown: boolean;
  noticeDueAt: number;
}

const newHosts = (): Map<string, Host> => new Map();

/** The pause that a reply asks for: by RFC 9110's Retry-After, or by the Hub's RateLimit. */
export function pauseAskedBy(headers: Record<string, string | undefined>): number | undefined {
  const { 'retry-after': after = '', ratelimit = '', date = '' } = headers;
  const seconds = /^\d+$/.exec(after)?.[0] ?? /;\s*r=0;\s*t=(\d+)/.exec(ratelimit)?.[1];
  if (seconds !== undefined) return Number(seconds);
  // The server's own clock, if it gives that, since ours may be off.
  const left = (Date.parse(after) - (Date.parse(date) || Date.now())) / 1000;
  return Number.isNaN(left) ? undefined : Math.max(0, left);
}

export const isTransientStatus = (status: number): boolean =>
  [408, 425, 429].includes(status) || (status >= 500 && status !== 501 && status !== 505);

/** The tries of one request or download. */
export class Retry {
  private readonly host: Host;
  private readonly call = currentCall();
  private tries = 0;
  private firstFailureAt = 0;
  private toldSeconds = 0;

  /** `blame` goes on the error when the tries run out: a dead link is one input's fault, and a store that is down is not. */
  constructor(
    private readonly hostName: string,
    private readonly blame: 'input' | 'machine',
    private readonly signal = currentCall().control.signal,
  ) {
    const hosts = this.call.once(newHosts);
    if (!hosts.has(hostName)) hosts.set(hostName, { hasAnswered: false, isDown: false, noticeDueAt: 0 });
    this.host = hosts.get(hostName)!;
  }

  /** Starts the count of tries again, after some progress. */
  reset(): void {
    this.tries = this.toldSeconds = 0;
    this.host.hasAnswered = true;
    this.host.isDown = false;
  }

  /** Waits before the next try. Throws if there is to be none. */
  async waitAfter(error: unknown): Promise<void> {
    this.signal?.throwIfAborted();
    if (!(error instanceof TransientError)) throw error;
    if (this.tries++ === 0) this.firstFailureAt = performance.now();
    const { host } = this;
    const { waitSeconds: told = 0, isBrief = !host.hasAnswered } = error.advice;
    const spent = (performance.now() - this.firstFailureAt) / 1000 - this.toldSeconds;
    const limit = host.isDown ? 0 : Math.min(retrySeconds(), isBrief ? BRIEF_SECONDS : Infinity);
    this.toldSeconds += told;
    if (this.toldSeconds > TOLD_FACTOR * retrySeconds())
      throw this.giveUp(`${error.message}, and asks for a pause of ${Math.ceil(told)} s`);
    if (told === 0 && spent >= limit && this.tries > 1) {
      host.isDown ||= error.advice.isBrief !== true;
      throw this.giveUp(`${error.message} (tried ${this.tries} times)`);
    }
    const backOff = Math.min(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * 2 ** (this.tries - 1), limit - spent);
    const seconds = told > 0 ? told + Math.random() * Math.min(5, told / 10) : backOff * (0.5 + Math.random() / 2);
    if (spent + seconds > NOTICE_AFTER_SECONDS && Date.now() > host.noticeDueAt) {
      host.noticeDueAt = Date.now() + 2000 * LONGEST_PAUSE_SECONDS;
      this.call.control.onNotice?.(`waiting for ${this.hostName}: ${error.message}`);
    }
    await sleep(1000 * Math.max(FIRST_PAUSE_SECONDS / 2, seconds), undefined, { signal: this.signal });
  }

  async try<T>(action: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        const result = await action();
        this.reset();
        return result;
      } catch (error) {
        await this.waitAfter(error);
      }
    }
  }

  private giveUp(message: string): FaultError {
    return new FaultError({ blame: this.blame, message, isTransient: true });
  }
}
