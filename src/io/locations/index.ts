import { CommandLocation } from './command.js';
import { FileLocation } from './file.js';
import { HttpLocation } from './http.js';
import type { Location } from './location.js';
import { stdio } from './stdio.js';

/** `cwd` is the folder in which the user gave the name. A location's own `name` needs none. */
export function locate(name: string, cwd?: string): Location {
  if (name === '-') return stdio;
  if (name.startsWith('pipe:')) return new CommandLocation(name, cwd);
  return /^https?:\/\//i.test(name) ? new HttpLocation(name) : new FileLocation(name, cwd);
}
