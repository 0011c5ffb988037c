// The requests that we make of a bucket. Only `locations/s3.ts` imports this, when it is first needed.
import type { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type S3Client,
} from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { FaultError, inputChanged } from '../faults.js';
import type { LocationInfo } from '../locations/location.js';
import { folderOfKey, type Page } from '../locations/store.js';
import { type Resource, versionFrom } from './download.js';
import { BucketClient, S3Error } from './s3-client.js';
import { Witnesses } from './s3-witnesses.js';
import { discard } from './send.js';

/** The time limit for tidying up, which must not hold up a run that is ending. */
const TIDY_MS = 10_000;

/** Drops the ETag's quotes, which only some services put in a listing. */
const tagOf = (etag = ''): string => etag.replace(/^W\/|"/g, '');
const infoOf = (size = 0, etag?: string): LocationInfo => ({ size, version: versionFrom(size, tagOf(etag)) });

const hasStatus = (error: unknown, ...statuses: number[]): error is S3Error =>
  error instanceof S3Error && statuses.includes(error.status);
const ignoreStatus =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!hasStatus(error, ...statuses)) throw error;
  };

export const openBucket = async (name: string): Promise<Bucket> => new Bucket(await BucketClient.open(name));

export class Bucket {
  private readonly name: string;
  /** S3 Express takes only prefixes that end in a slash. Behind another name, its refusal shows that. */
  private listsOnlyFolders: boolean;
  private readonly witnesses = new Witnesses(
    async (key) => (await this.touch(key).then(() => true, ignoreStatus(403, 404))) ?? false,
    async (folder) => (await this.listSome(folder).catch(ignoreStatus(403))) ?? [],
  );

  constructor(private readonly service: BucketClient) {
    this.name = service.name;
    this.listsOnlyFolders = this.name.endsWith('--x-s3');
  }

  async head(Key: string): Promise<LocationInfo | undefined> {
    const command = new HeadObjectCommand({ Bucket: this.name, Key });
    const look = async (): Promise<LocationInfo> => {
      const head = await this.service.withRetry((client, options) => client.send(command, options));
      return infoOf(head.ContentLength, head.ETag);
    };
    try {
      return await this.witnesses.watch(Key, () =>
        look().catch(async (error: unknown) => {
          if (!hasStatus(error, 400, 403)) throw error;
          // The reply to a HEAD gives no reason. That to a GET does, which may have the keys renewed.
          await this.touch(Key);
          return look();
        }),
      );
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw await this.blame(Key, error);
    }
  }

  /** Reads one byte of an object. */
  private async touch(Key: string): Promise<void> {
    const command = new GetObjectCommand({ Bucket: this.name, Key, Range: 'bytes=0-0' });
    try {
      const { Body, ContentLength } = await this.service.withRetry((client, options) => client.send(command, options));
      discard({ status: 206, headers: { 'content-length': String(ContentLength) }, body: Body as Readable });
    } catch (error) {
      if (!hasStatus(error, 416)) throw error; // it is empty
    }
  }

  /** Makes a refusal the input's fault if it is of this object alone. It may be lifted, so later runs ask again. */
  private async blame(key: string, error: unknown): Promise<unknown> {
    if (!hasStatus(error, 403)) return error;
    const fault = { blame: 'input', code: 'EACCES', isTransient: true } as const;
    if (error.reason === 'InvalidObjectState') return new FaultError({ ...fault, message: error.message });
    if (error.reason !== 'AccessDenied' || !(await this.witnesses.isAlone(key))) return error;
    const message = `the server answered 403 AccessDenied for ${this.service.host}/${key} alone: it is missing, or may not be read`;
    return new FaultError({ ...fault, message });
  }

  private async listSome(folder: string): Promise<string[]> {
    for await (const { objects } of this.listing(folder, true)) return objects.map(({ key }) => key);
    return [];
  }

  /** The keys come in any order. */
  async *pages(prefix: string, isDeep: boolean): AsyncGenerator<Page> {
    const folder = folderOfKey(prefix);
    if (prefix === folder) return yield* this.listing(prefix, isDeep);
    if (!this.listsOnlyFolders) {
      const pages = this.listing(prefix, isDeep);
      const first = await pages.next().catch(ignoreStatus(400));
      if (first) {
        if (!first.done) yield first.value;
        return yield* pages;
      }
    }
    for await (const { objects, folders } of this.listing(folder, isDeep)) {
      this.listsOnlyFolders = true;
      yield {
        objects: objects.filter(({ key }) => key.startsWith(prefix)),
        folders: folders.filter((key) => key.startsWith(prefix)),
      };
    }
  }

  private async *listing(Prefix: string, isDeep: boolean): AsyncGenerator<Page> {
    // XML cannot hold every character that a key can.
    const request = { Bucket: this.name, Prefix, Delimiter: isDeep ? undefined : '/', EncodingType: 'url' } as const;
    for (let token: string | undefined, isLast = false; !isLast;) {
      const command = new ListObjectsV2Command({ ...request, ContinuationToken: token });
      const page = await this.service.withRetry((client, options) => client.send(command, options));
      const decode = (key = ''): string => (page.EncodingType ? decodeURIComponent(key.replaceAll('+', ' ')) : key);
      token = page.NextContinuationToken;
      isLast = !page.IsTruncated;
      if (!isLast && !token) throw new Error('the server cut the listing short, and gave no way to go on');
      yield {
        objects: (page.Contents ?? []).map(({ Key, Size, ETag }) => ({ key: decode(Key), ...infoOf(Size, ETag) })),
        folders: (page.CommonPrefixes ?? []).map((folder) => decode(folder.Prefix)),
      };
    }
  }

  resource(Key: string): Resource {
    return {
      host: this.service.host,
      blame: 'machine',
      get: async (Range, tag, abortSignal) => {
        const command = new GetObjectCommand({ Bucket: this.name, Key, Range, IfMatch: tag && `"${tag}"` });
        const object = await this.witnesses
          .watch(Key, () => this.service.ask((client) => client.send(command, { abortSignal })))
          .catch(async (error: unknown) => {
            if (!hasStatus(error, 404, 412, 416)) throw await this.blame(Key, error);
            throw inputChanged(`it has been ${error.status === 404 ? 'removed' : 'replaced'} since the run began`);
          });
        return {
          status: object.$metadata.httpStatusCode!,
          headers: { 'content-length': object.ContentLength?.toString(), 'content-range': object.ContentRange },
          body: object.Body as Readable,
          validator: object.ETag ? { tag: tagOf(object.ETag), isStrong: true } : undefined,
        };
      },
    };
  }

  async put(Key: string, Body: Buffer): Promise<void> {
    const command = new PutObjectCommand({ Bucket: this.name, Key, Body, ContentLength: Body.length });
    await this.service.withRetry((client, options) => client.send(command, options));
  }

  /** If `Body` fails or `signal` is aborted, the upload is aborted too. Gives the object's tag. */
  async upload(Key: string, Body: AsyncIterable<Buffer>, partSize: number, signal: AbortSignal): Promise<string> {
    const { service } = this;
    const send = (command: Parameters<S3Client['send']>[0]): Promise<unknown> =>
      service.withRetry(
        (client, options) => client.send(command, options),
        command instanceof AbortMultipartUploadCommand ? AbortSignal.timeout(TIDY_MS) : signal,
      );
    const client = { config: service.client.config, send } as S3Client;
    const done = await new Upload({
      client,
      params: { Bucket: this.name, Key, Body: Body as Readable },
      partSize,
    }).done();
    if (tagOf(done.ETag).includes('-')) await this.abortOlderUploads(Key);
    return tagOf(done.ETag);
  }

  async remove(Key: string): Promise<void> {
    const command = new DeleteObjectCommand({ Bucket: this.name, Key });
    await this.service.withRetry((client, options) => client.send(command, options));
  }

  /** Aborts the uploads that killed runs left, whose parts are unseen and yet paid for. Not everyone may list them. */
  private async abortOlderUploads(Key: string): Promise<void> {
    const options = { abortSignal: AbortSignal.timeout(TIDY_MS) };
    const { client } = this.service;
    try {
      const Prefix = this.listsOnlyFolders ? folderOfKey(Key) : Key;
      const listing = new ListMultipartUploadsCommand({ Bucket: this.name, Prefix });
      const { Uploads = [] } = await client.send(listing, options);
      for (const { UploadId } of Uploads.filter((upload) => upload.Key === Key))
        await client.send(new AbortMultipartUploadCommand({ Bucket: this.name, Key, UploadId }), options);
    } catch {
      // The object is whole either way.
    }
  }
}
