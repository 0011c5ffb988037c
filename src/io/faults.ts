// Why something failed, as data. Code decides by a fault's blame and code, and its message is only ever shown.
import { describeError, errorCode, withoutRepeatedPath } from './errors.js';

/** How a program ended other than well: with a status, by a signal, or by not starting. */
export interface ChildFailure {
  status?: number;
  signal?: NodeJS.Signals;
  startError?: Pick<Fault, 'code' | 'message'>;
}

/** Plain data, so that it can cross threads. */
export interface Fault {
  /** Only an input's fault can be skipped, so whatever is not known to be one is the machine's. */
  blame: 'input' | 'machine';
  /** The system's error code, such as `ENOENT`, or one of ours. */
  code?: string;
  message: string;
  child?: ChildFailure;
  /** Whether the cause may pass, as that of a 429, a 503 or a time-out does. */
  isTransient?: true;
}

export class FaultError extends Error {
  readonly code: string | undefined;

  constructor(readonly fault: Fault) {
    super(fault.message);
    this.code = fault.code;
  }
}

/** The codes for running out of space, memory or handles, which say nothing about the input that was being read. */
const SHORTAGES = new Set(['ENOSPC', 'EDQUOT', 'EFBIG', 'EMFILE', 'ENFILE', 'ENOMEM', 'EAGAIN']);

export const isShortage = (error: unknown): boolean => SHORTAGES.has(errorCode(error) ?? '');

export const badInput = (message: string, code?: string): FaultError =>
  new FaultError({ blame: 'input', code, message });

/** A changed input counts as the machine's fault, so that it cannot be skipped: the plan rests on what it was. */
export const inputChanged = (message = 'it changed while it was read'): FaultError =>
  new FaultError({ blame: 'machine', code: 'INPUT_CHANGED', message });

export function faultOf(error: unknown): Fault {
  if (error instanceof FaultError) return error.fault;
  return { blame: 'machine', code: errorCode(error), message: describeError(error) };
}

/** Blames the input for the error of a system call that only opened or read it. */
export function blameInput(error: unknown): unknown {
  const { syscall, code } = (error ?? {}) as NodeJS.ErrnoException;
  return syscall && !isShortage(error) ? badInput(describeError(error), code) : error;
}

/** For `catch`: swallows what an input is to blame for, and nothing else. */
export function ignoreInputFault(error: unknown): undefined {
  if (faultOf(error).blame !== 'input') throw error;
  return undefined;
}

export const rejectAsInput = (error: unknown): Promise<never> => Promise.reject(blameInput(error));

/** The same fault, with a message that starts by saying what it concerns. */
export function concerning(subject: string, error: unknown): FaultError {
  const fault = faultOf(error);
  return new FaultError({ ...fault, message: withoutRepeatedPath(`${subject}: ${fault.message}`) });
}

/** Words to follow the program's name. */
export function describeChildFailure({ status, signal, startError }: ChildFailure): string {
  if (startError) return startError.code === 'ENOENT' ? 'is not installed' : `cannot start: ${startError.message}`;
  return signal ? `was killed by ${signal}` : `exited with status ${status}`;
}

/** Whether the program gave up by itself. A shell gives 126 and 127 if it cannot start one, and more for a signal. */
export const gaveUp = ({ status }: ChildFailure): boolean => status !== undefined && status < 126;

/** The failure of a program that reads an input. `complaint` is what it printed. */
export function childError(program: string, child: ChildFailure, complaint = ''): FaultError {
  const message = `${program} ${describeChildFailure(child)}${complaint && `: ${complaint}`}`;
  return new FaultError({ blame: gaveUp(child) ? 'input' : 'machine', message, child });
}
