// How many files the process may have open. Its threads share that limit.
import { readFileSync } from 'node:fs';
import { attempt } from '../errors.js';

/** Where there is no /proc: less than Node gets on macOS and on Windows. */
const USUAL_LIMIT = 4096;

export function openFileLimit(): number {
  const limits = attempt(() => readFileSync('/proc/self/limits', 'latin1')) ?? '';
  return Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? USUAL_LIMIT);
}
