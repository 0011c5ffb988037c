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
import { inputChanged } from '../faults.js';
import type { LocationInfo } from '../locations/location.js';
import type { Page } from '../locations/store.js';
import { type Resource, versionFrom } from './download.js';
import { BucketClient, S3Error } from './s3-client.js';

/** The time limit for tidying up, which must not hold up a run that is ending. */
const TIDY_MS = 10_000;

/** Drops the ETag's quotes, which only some services put in a listing. */
const tagOf = (etag = ''): string => etag.replace(/^W\/|"/g, '');
const infoOf = (size = 0, etag?: string): LocationInfo => ({ size, version: versionFrom(size, tagOf(etag)) });

export const openBucket = async (name: string): Promise<Bucket> => new Bucket(await BucketClient.open(name));

export class Bucket {
  private readonly name: string;

  constructor(private readonly service: BucketClient) {
    this.name = service.name;
  }

  async head(Key: string): Promise<LocationInfo | undefined> {
    const command = new HeadObjectCommand({ Bucket: this.name, Key });
    const head = await this.service
      .withRetry((client, options) => client.send(command, options))
      .catch((error: unknown) =>
        error instanceof S3Error && error.status === 404 ? undefined : Promise.reject(error),
      );
    return head && infoOf(head.ContentLength, head.ETag);
  }

  async *pages(Prefix: string, isDeep: boolean): AsyncGenerator<Page> {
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
        const object = await this.service
          .ask((client) => client.send(command, { abortSignal }))
          .catch((error: unknown) => {
            if (!(error instanceof S3Error && [404, 412, 416].includes(error.status))) throw error;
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
      const listing = new ListMultipartUploadsCommand({ Bucket: this.name, Prefix: Key });
      const { Uploads = [] } = await client.send(listing, options);
      for (const { UploadId } of Uploads.filter((upload) => upload.Key === Key))
        await client.send(new AbortMultipartUploadCommand({ Bucket: this.name, Key, UploadId }), options);
    } catch {
      // The object is whole either way.
    }
  }
}
