import { CommandLocation } from './command.js';
import { FileLocation } from './file.js';
import { HttpLocation } from './http.js';
import { HubLocation } from './hub.js';
import type { Location, Place } from './location.js';
import { S3Location } from './s3.js';
import { stdio } from './stdio.js';
import { findStream } from './stream.js';

const isBucketName = (name: string): boolean => /^s3:\/\//i.test(name);

/** `cwd` is the folder in which the user gave the name. A location's own `name` needs none. */
export function locate(name: string, cwd?: string): Location {
  if (name === '-') return stdio;
  if (name.startsWith('pipe:')) return new CommandLocation(name, cwd);
  if (/^https?:\/\//i.test(name)) return new HttpLocation(name);
  if (/^hf:\/\//i.test(name)) return new HubLocation(name);
  return findStream(name) ?? placeAt(name, cwd);
}

export const placeAt = (name: string, cwd?: string): Place =>
  isBucketName(name) ? new S3Location(name) : new FileLocation(name, cwd);

/**
 * A folder that is published whole. On a disk it replaces the older folder. A bucket cannot do that, so there the
 * objects that `isOwn` accepts are removed if the new folder lacks them, and all others stay.
 */
export const folderAt = (name: string, isOwn: (child: string) => boolean): Place =>
  isBucketName(name) ? new S3Location(name, isOwn) : new FileLocation(name, '', isOwn);

/** `join`, for paths and for keys, in which nothing may be tidied away. */
export const below = (folder: string, name: string): string => `${folder.replace(/\/$/, '')}/${name}`;
