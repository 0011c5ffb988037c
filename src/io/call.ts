// What lasts for one call of a library function. Locations are made from names alone, so this is how they learn of the
// call's signal, and where they keep what it has listed.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import type { BucketAccess, Control } from './control.js';

/** Picks what is set, so that it can be spread over another's. */
export const accessOf = ({ signRequest, requesterPays }: BucketAccess): BucketAccess => ({
  ...(signRequest !== undefined && { signRequest }),
  ...(requesterPays !== undefined && { requesterPays }),
});

const workerAccess: BucketAccess = {};

/** A worker serves one call, whose access then holds for all that it does. */
export const adoptAccess = (access: BucketAccess | undefined): void => void Object.assign(workerAccess, access);

export class Call {
  private readonly kept = new Map<object, unknown>();

  constructor(readonly control: Control & BucketAccess) {
    if (control.signal) setMaxListeners(0, control.signal); // every request listens
  }

  get access(): BucketAccess {
    return { ...workerAccess, ...accessOf(this.control) };
  }

  /** The one value that `make` gives in this call. */
  once<T>(make: () => T): T {
    if (!this.kept.has(make)) this.kept.set(make, make());
    return this.kept.get(make) as T;
  }

  /** The next `once` makes it anew. */
  forget(make: () => unknown): void {
    this.kept.delete(make);
  }

  run<T>(action: () => T): T {
    return calls.run(this, action);
  }
}

const calls = new AsyncLocalStorage<Call>();

/** Outside any call, nothing is kept. */
export const currentCall = (): Call => calls.getStore() ?? new Call({});

/** A call within another keeps its access. */
export const inCall = <T>(control: Control & BucketAccess, action: () => T): T =>
  new Call({ ...control, ...currentCall().access, ...accessOf(control) }).run(action);
