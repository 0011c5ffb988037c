// What every scheme offers. `locate` in index.ts picks the scheme for a name.
import type { ByteSource } from '../bytes/chunks.js';
import type { Control } from '../control.js';
import type { Accept } from '../fs/find.js';
import { expandBraces } from '../names.js';
import type { ByteRange } from '../net/download.js';
import type { ByteSink } from '../bytes/sink.js';

export interface LocationInfo {
  size: number;
  /** Changes when the content is likely to have changed. */
  version: string;
}

/** An input that an argument led to. */
export interface Found {
  location: Location;
  /** Its path below the folder, or the fixed part of the pattern, that led to it. Empty if it was named itself. */
  treePath: string;
}

export interface PublishSettings extends Control {
  fsync?: boolean;
}

/** Where a finished result goes. */
export interface Destination {
  readonly label: string;
  /** Whether a result gets here by a rename. Otherwise it arrives before its record, and may be left in part. */
  readonly isLocal: boolean;
  /** Undefined if there is no way to look. */
  exists(): Promise<boolean | undefined>;
  /** Puts the local file or folder `built` here. `record` gets the version that an object has been given. */
  publish(built: string, record: (version?: string) => void, settings: PublishSettings): Promise<void>;
}

export interface Location {
  readonly scheme: 'file' | 'stdio' | 'command' | 'http' | 's3' | 'hub';
  /** Opens the same thing from any working folder. It may hold credentials. */
  readonly name: string;
  /** As the user wrote it, less any credentials. */
  readonly label: string;
  /** Set for a local file or folder. It is absolute. */
  readonly path?: string;
  /** What the name stands for: braces and globs are expanded, and `accept` filters what globs and folders hold. */
  list(accept: Accept): Promise<Found[]>;
  /** Undefined for a stream, which has no version. Throws if nothing is there. */
  info(): Promise<LocationInfo | undefined>;
  /** Reading starts at once. It fails unless the content is still that of `version`. Only remote schemes take a `range`. */
  open(version?: string, range?: ByteRange): Promise<ByteSource>;
  /** What is written appears whole or not at all. */
  create(fsync?: boolean): Promise<ByteSink>;
}

/** A name that can be written to and looked at: on a disk, or in a bucket. */
export interface Place extends Location, Destination {
  /** `beforeCommit` is called at the last moment at which it can, by throwing, keep the file from appearing. */
  create(fsync?: boolean, beforeCommit?: () => void): Promise<ByteSink>;
  /** The names directly in this folder that start with `prefix`. None if there is no such folder. */
  children(prefix?: string): Promise<string[]>;
  /** Removes the file, if it is there. */
  remove(): Promise<void>;
}

export const isRemote = ({ scheme }: Location): boolean => scheme === 'http' || scheme === 's3' || scheme === 'hub';

/** `list`, for a scheme that cannot be listed. */
export async function listByBraces(pattern: string, locate: (name: string) => Location): Promise<Found[]> {
  const names = await expandBraces(pattern);
  return (names.length === 1 ? [pattern] : names).map((name) => ({ location: locate(name), treePath: '' }));
}
