// What every scheme offers. `locate` in index.ts picks the scheme for a name.
import { basename, dirname } from 'node:path';
import type { ByteSource } from '../bytes/chunks.js';
import type { Control } from '../control.js';
import { RefusedError } from '../errors.js';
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
  readonly canRename: boolean;
  /** Undefined if there is no way to look. */
  exists(): Promise<boolean | undefined>;
  /** For a folder: which of its files publishing may replace or remove. The others stay. Default: all. */
  readonly isOwn?: (child: string) => boolean;
  children?(): Promise<string[]>;
  /** Puts the local file or folder `built` here. `record` gets the version that an object has been given. */
  publish(built: string, record: (version?: string) => void, settings: PublishSettings): Promise<void>;
}

/** Code outside io asks a location what it can do, and does not look at its scheme or its name. */
export abstract class Location {
  abstract readonly scheme: 'file' | 'stdio' | 'command' | 'http' | 's3' | 'hub';
  /** Opens the same thing from any working folder. It may hold credentials. */
  abstract readonly name: string;
  /** As the user wrote it, less any credentials. */
  abstract readonly label: string;
  /** Set for a local file or folder. It is absolute. */
  declare readonly path?: string;

  /** Reading starts at once. It fails unless the content is still that of `version`. Only remote schemes take a `range`. */
  abstract open(version?: string, range?: ByteRange): Promise<ByteSource>;

  /** What the name stands for: braces and globs are expanded, and `accept` filters what globs and folders hold. */
  async list(_accept: Accept): Promise<Found[]> {
    return [{ location: this, treePath: '' }];
  }

  /** Undefined for a stream, which has no version. Throws if nothing is there. */
  async info(): Promise<LocationInfo | undefined> {
    return undefined;
  }

  /** What `open` holds the content to if it is given no version, for another thread to open it with. */
  async knownVersion(): Promise<string | undefined> {
    return this.isRemote ? (await this.info())?.version : undefined;
  }

  /** What is written appears whole or not at all. */
  async create(_fsync?: boolean): Promise<ByteSink> {
    throw new RefusedError(`cannot write to ${this.label}`);
  }

  /** Whether it lies in a tree of folders that can be listed: on a disk, in a bucket or on the Hub. */
  get canList(): boolean {
    return this.isPlace() || this.scheme === 'hub';
  }

  /** Whether a finished file can be moved here in one step, which only a disk allows. */
  get canRename(): boolean {
    return this.scheme === 'file';
  }

  /** Whether it is read over the network, where byte ranges can be asked for and each request takes time. */
  get isRemote(): boolean {
    return this.scheme === 'http' || this.scheme === 's3' || this.scheme === 'hub';
  }

  /** Whether it is a place in a bucket. */
  get isBucket(): boolean {
    return this.scheme === 's3';
  }

  /** Whether it is only a flow of bytes, with no folder and no version: `-`, a caller's stream or a command. */
  get isStream(): boolean {
    return this.isStdio || this.scheme === 'command';
  }

  /** Whether it is `-` or a caller's stream, which only this process can use, and only once. */
  get isStdio(): boolean {
    return this.scheme === 'stdio';
  }

  /** The name by which others can find it, without a URL's login and query. Undefined for a stream. */
  get publicName(): string | undefined {
    return this.isStream ? undefined : this.name;
  }

  /** The name of the folder that it lies in. Undefined for a stream. */
  get folder(): string | undefined {
    return this.isStream ? undefined : dirname(this.name);
  }

  /** The last part of its path. Undefined for a stream, and for a URL that has none. */
  get fileName(): string | undefined {
    return this.isStream ? undefined : basename(this.name);
  }

  isPlace(): this is Place {
    return this.scheme === 'file' || this.scheme === 's3';
  }
}

/** A name that can be written to and looked at: on a disk, or in a bucket. */
export interface Place extends Location, Destination {
  /** `beforeCommit` is called at the last moment at which it can, by throwing, keep the file from appearing. */
  create(fsync?: boolean, beforeCommit?: () => void): Promise<ByteSink>;
  /** The names directly in this folder that start with `prefix`. None if there is no such folder. */
  children(prefix?: string): Promise<string[]>;
  /** The size of each file directly in this folder, by its name. Only where a listing gives sizes at no cost. */
  sizes?(): Promise<Map<string, number>>;
  /** Removes the file, if it is there. */
  remove(): Promise<void>;
}

/** `list`, for a scheme that cannot be listed. */
export async function listByBraces(pattern: string, locate: (name: string) => Location): Promise<Found[]> {
  const names = await expandBraces(pattern);
  return (names.length === 1 ? [pattern] : names).map((name) => ({ location: locate(name), treePath: '' }));
}
