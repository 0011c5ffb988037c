// `s3://BUCKET/KEY`: objects as inputs and outputs, on AWS or any service that speaks its protocol.
import { createReadStream, statSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PassThrough, type Readable } from 'node:stream';
import { currentCall, inCall } from '../call.js';
import { type ByteSource, writeTo } from '../bytes/chunks.js';
import { forEachLimited } from '../concurrency.js';
import { RefusedError } from '../errors.js';
import { badInput, concerning } from '../faults.js';
import { removeTree } from '../fs/files.js';
import type { Accept } from '../fs/find.js';
import { compareText } from '../fs/folders.js';
import { type ByteRange, download, versionFrom } from '../net/download.js';
import type { Bucket } from '../net/s3-bucket.js';
import { shownName } from '../redact.js';
import type { ByteSink } from '../bytes/sink.js';
import { type Found, Location, type LocationInfo, type Place, type PublishSettings } from './location.js';
import { findKeys, lookUp, noteObject, type Page, type Store } from './store.js';

const MAX_PARTS = 10_000;
const MIN_PART_BYTES = 8 << 20;
/** A stream's size is not known, so its parts are larger. */
const STREAM_PART_BYTES = 32 << 20;
const FILES_AT_ONCE = 16;

/** Each call reads the credentials and the endpoint anew. */
const newBuckets = (): Map<string, Promise<Bucket>> => new Map();

class BucketStore implements Store {
  readonly root: string;

  constructor(private readonly name: string) {
    this.root = `s3://${name}/`;
  }

  get bucket(): Promise<Bucket> {
    const buckets = currentCall().once(newBuckets);
    const open = async (): Promise<Bucket> => (await import('../net/s3-bucket.js')).openBucket(this.name);
    if (!buckets.has(this.name)) buckets.set(this.name, open());
    return buckets.get(this.name)!;
  }

  async head(key: string): Promise<LocationInfo | undefined> {
    return (await this.bucket).head(key);
  }

  async *pages(prefix: string, isDeep: boolean): AsyncGenerator<Page> {
    yield* (await this.bucket).pages(prefix, isDeep);
  }
}

export class S3Location extends Location implements Place {
  readonly scheme = 's3';
  readonly label: string;
  private readonly store: BucketStore;
  private readonly key: string;

  constructor(
    readonly name: string,
    readonly isOwn?: (child: string) => boolean,
  ) {
    super();
    this.label = shownName(name);
    // Ceph puts a tenant and a colon before the name. With an @ after it, that may be a login, which must not be sent.
    const [, bucket, key = ''] = /^s3:\/\/((?:[\w.-]*:(?!.*@))?[\w.-]+)(?:\/(.*))?$/is.exec(name) ?? [];
    if (!bucket) throw new RefusedError(`${this.label} is not of the form s3://BUCKET/KEY`);
    this.store = new BucketStore(bucket);
    this.key = key;
  }

  override async list(accept: Accept): Promise<Found[]> {
    const found = await findKeys(this.store, this.key, accept);
    return found.map(([key, treePath]) => ({ location: new S3Location(this.store.root + key), treePath }));
  }

  override async info(): Promise<LocationInfo> {
    return (await lookUp(this.store, this.key)) ?? Promise.reject(badInput(`no such object: ${this.label}`, 'ENOENT'));
  }

  async open(version?: string, range?: ByteRange): Promise<ByteSource> {
    return download((await this.store.bucket).resource(this.key), version ?? (await this.info()).version, range);
  }

  override create(_fsync?: boolean, beforeCommit?: () => void): Promise<ByteSink> {
    const body = new PassThrough();
    const stopping = new AbortController();
    let size = 0;
    const uploaded = this.upload(body, STREAM_PART_BYTES, stopping.signal);
    uploaded.catch((error: Error) => body.destroy(error));
    body.on('error', () => undefined);
    return Promise.resolve({
      async write(bytes): Promise<void> {
        if ((size += bytes.length) > MAX_PARTS * STREAM_PART_BYTES)
          throw new Error(
            "one archive in a bucket holds at most 312 GiB; write shards, with a name such as 'x-%06d.tar'",
          );
        await writeTo(body, Buffer.from(bytes)).catch((error: unknown) => uploaded.then(() => Promise.reject(error)));
      },
      commit: async (): Promise<void> => {
        beforeCommit?.();
        body.end();
        noteObject(this.store, this.key, { size, version: versionFrom(size, await uploaded) });
      },
      async abort(): Promise<void> {
        stopping.abort();
        body.destroy(new Error('the upload was stopped'));
        await uploaded.catch(() => undefined);
      },
    });
  }

  /** Whether an object has this key, or any objects lie below it. */
  async exists(): Promise<boolean> {
    const hasChildren = async (): Promise<boolean> => (await this.children()).length > 0;
    return (await Promise.all([this.store.head(this.key), hasChildren()])).some(Boolean);
  }

  /** With a `prefix`, the objects that are listed are cached for `info`. */
  async children(prefix?: string): Promise<string[]> {
    const folder = this.key.replace(/(?<=[^/])$/, '/');
    const names: string[] = [];
    for await (const { objects, folders } of this.store.pages(folder + (prefix ?? ''), false)) {
      for (const object of prefix === undefined ? [] : objects) noteObject(this.store, object.key, object);
      const keys = [...objects.map(({ key }) => key), ...folders.map((key) => key.slice(0, -1))];
      names.push(...keys.map((key) => key.slice(folder.length)).filter(Boolean));
    }
    return names.sort(compareText);
  }

  async sizes(): Promise<Map<string, number>> {
    const sizes = new Map<string, number>();
    for await (const { objects } of this.store.pages(`${this.key}/`, false))
      for (const { key, size } of objects) sizes.set(key.slice(this.key.length + 1), size);
    return new Map([...sizes].sort(([a], [b]) => compareText(a, b)));
  }

  async remove(): Promise<void> {
    await (await this.store.bucket).remove(this.key);
    noteObject(this.store, this.key, undefined);
  }

  async publish(built: string, record: (version?: string) => void, settings: PublishSettings): Promise<void> {
    const { signal = new AbortController().signal } = settings;
    const stats = statSync(built);
    try {
      if (stats.isDirectory()) {
        await this.publishFolder(built);
        record();
      } else {
        const { size } = stats;
        const partBytes = Math.max(MIN_PART_BYTES, Math.ceil(size / MAX_PARTS));
        const file = createReadStream(built, { highWaterMark: 1 << 20 });
        const tag = await this.upload(file, partBytes, signal).finally(() => file.destroy());
        noteObject(this.store, this.key, { size, version: versionFrom(size, tag) });
        record(versionFrom(size, tag));
      }
    } catch (error) {
      throw concerning(`cannot write ${this.label}`, error);
    } finally {
      await removeTree(built);
    }
  }

  private async upload(body: Readable, partBytes: number, signal: AbortSignal): Promise<string> {
    return (await this.store.bucket).upload(this.key, body, partBytes, signal);
  }

  /** A bucket cannot rename, so the files appear one by one. If one fails, those that are there are taken away. */
  private async publishFolder(built: string): Promise<void> {
    const bucket = await this.store.bucket;
    const [names, older] = await Promise.all([readdir(built), this.children()]);
    const removeAll = (doomed: readonly string[]): Promise<void> =>
      forEachLimited(doomed, FILES_AT_ONCE, (name) => bucket.remove(`${this.key}/${name}`));
    const sent = new Set<string>();
    try {
      await forEachLimited(names, FILES_AT_ONCE, async (name) => {
        await bucket.put(`${this.key}/${name}`, await readFile(join(built, name)));
        sent.add(name);
      });
    } catch (error) {
      const tidying = { signal: AbortSignal.timeout(10_000) };
      await inCall(tidying, () => removeAll([...sent])).catch(() => undefined);
      throw error;
    }
    // Nothing can be brought back in a bucket, so only the caller's own objects go.
    await removeAll(older.filter((name) => !sent.has(name) && this.isOwn?.(name)));
  }
}
