// The AWS SDK, set up to use our connections and our retries. It takes 0.4 s to load.
import { STATUS_CODES } from 'node:http';
import { S3Client, type S3ClientConfig, type S3ServiceException } from '@aws-sdk/client-s3';
import { currentCall } from '../call.js';
import { describeError } from '../errors.js';
import { FaultError, isShortage } from '../faults.js';
import { isTransientStatus, TransientError, Retry, pauseAskedBy } from './retry.js';
import { type Profile, readProfile } from './s3-profile.js';
import { type Headers, networkError, send } from './send.js';

const DEFAULT_REGION = 'us-east-1';
const NO_WARNING = 'AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED';
const CHECK_KEYS = 'check the credentials, and that they are for this endpoint';
const ADVICE: Record<string, string | undefined> = {
  InvalidAccessKeyId: CHECK_KEYS,
  SignatureDoesNotMatch: CHECK_KEYS,
  ExpiredToken: 'renew the credentials',
  InvalidObjectState: 'restore it from the archive first',
  NoSuchBucket: 'check its name, and AWS_ENDPOINT_URL',
};

/** What services answer to session keys that have run out. */
const STALE_KEYS = /^(Expired|TokenRefreshRequired|InvalidToken|InvalidAccessKeyId)/;
/** The SDK has no anonymous mode, and looks for keys unless it is given some. */
const UNSIGNED: S3ClientConfig = {
  credentials: { accessKeyId: '', secretAccessKey: '' },
  signer: { sign: (request) => Promise.resolve(request) },
  disableS3ExpressSessionAuth: true,
};

interface SignedRequest {
  method: string;
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
  query?: Record<string, string | string[] | null>;
  headers: Headers;
  body?: string | Uint8Array;
}

/** Percent-encodes text exactly as AWS's signature does. */
const escape = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

async function handle(request: SignedRequest, caBundle?: string, signal?: AbortSignal): Promise<{ response: object }> {
  const { method, protocol, hostname, port, headers, body } = request;
  const query = Object.entries(request.query ?? {})
    .flatMap(([name, values]) => [values].flat().map((value) => `${escape(name)}=${escape(value ?? '')}`))
    .join('&');
  const reply = await send({
    method,
    origin: `${protocol}//${hostname}${port ? `:${port}` : ''}`,
    path: request.path + (query && `?${query}`),
    headers,
    body: typeof body === 'string' ? Buffer.from(body) : body,
    signal,
    caBundle,
  });
  return { response: { statusCode: reply.status, headers: reply.headers, body: reply.body } };
}

/** An error reply of the service that another try would not change. */
export class S3Error extends FaultError {
  constructor(
    readonly status: number,
    readonly reason: string,
    readonly words: string,
    advice = '',
  ) {
    super({
      blame: 'machine',
      message: `the server answered ${status} ${reason}${words && `: ${words}`}${advice && `; ${advice}`}`,
    });
  }
}

/** The SDK warns on Node 20, which the version that we ship supports. */
function newClient(chosen: Profile['chosen'], config: S3ClientConfig = {}): S3Client {
  const { env } = process;
  const before = env[NO_WARNING];
  env[NO_WARNING] = 'true';
  const client = new S3Client({ ...config, profile: chosen?.name });
  if (chosen) client.config.serviceConfiguredEndpoint = () => Promise.resolve(chosen.endpoint);
  if (before === undefined) delete env[NO_WARNING];
  else env[NO_WARNING] = before;
  return client;
}

export class BucketClient {
  readonly host: string;
  client: S3Client;
  private readonly access = currentCall().access;
  private renewing: Promise<void> | undefined;

  /** Opens a bucket with the region and endpoint that the environment and the profile give. */
  static async open(name: string): Promise<BucketClient> {
    const profile = await readProfile();
    const { config } = newClient(profile.chosen);
    const region = profile.region ?? (await config.region().catch(() => DEFAULT_REGION));
    // Few services other than AWS have a host name for each bucket.
    const isPathStyle = (await config.serviceConfiguredEndpoint?.())
      ? profile.addressingStyle !== 'virtual'
      : profile.addressingStyle === 'path';
    return new BucketClient(name, region, isPathStyle, profile);
  }

  /** The `region` gives way to the bucket's own, once the service names that. */
  private constructor(
    readonly name: string,
    private region: string,
    private readonly isPathStyle: boolean,
    profile: Profile,
  ) {
    this.host = `s3://${name}`;
    this.client = this.connect(profile);
  }

  private connect({ chosen, caBundle, keys }: Profile): S3Client {
    const client = newClient(chosen, {
      region: () => Promise.resolve(this.region),
      forcePathStyle: this.isPathStyle,
      maxAttempts: 1,
      requestHandler: {
        handle: (request: SignedRequest, options?: { abortSignal?: AbortSignal }) =>
          handle(request, caBundle, options?.abortSignal),
        updateHttpClientConfig: () => undefined,
        httpHandlerConfigs: () => ({}),
      },
      expectContinueHeader: false,
      // Other services turn down AWS's newer checksums. Each body's SHA-256 is in its signature.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      ...(this.access.signRequest === false ? UNSIGNED : keys && { credentials: keys }),
    });
    if (this.access.requesterPays)
      client.middlewareStack.add(
        (next) => (args) => {
          (args.request as SignedRequest).headers['x-amz-request-payer'] = 'requester';
          return next(args);
        },
        { step: 'build' },
      );
    return client;
  }

  /** Makes one try, and turns the SDK's errors into ours. */
  async ask<T>(request: (client: S3Client) => Promise<T>): Promise<T> {
    const { region, client } = this;
    try {
      return await request(client);
    } catch (thrown) {
      const error = this.explain(thrown, region);
      if (!(error instanceof S3Error && STALE_KEYS.test(error.reason))) throw error;
      if (client === this.client) await (this.renewing ??= this.renew().finally(() => (this.renewing = undefined)));
      // A login tool may be a moment late with the new keys.
      const mayPass = client !== this.client || error.reason.startsWith('Expired');
      throw mayPass ? new TransientError(error.message, { isBrief: true }) : error;
    }
  }

  /** Takes a new client if the credentials have changed. A file that is being rewritten may have none. */
  private async renew(): Promise<void> {
    const keysOf = async ({ config }: S3Client): Promise<string> => {
      const { accessKeyId, secretAccessKey, sessionToken } = await config.credentials();
      return [accessKeyId, secretAccessKey, sessionToken].join();
    };
    try {
      const client = this.connect(await readProfile());
      if ((await keysOf(client)) !== (await keysOf(this.client))) this.client = client;
    } catch {
      // The service's refusal says more.
    }
  }

  private adviceFor(reason: string): string | undefined {
    if (reason !== 'AccessDenied' && reason !== 'Forbidden') return ADVICE[reason];
    if (this.access.signRequest === false) return 'it is not public, so the request must be signed';
    const paying = this.access.requesterPays ? '' : ' (a requester-pays bucket needs --requester-pays)';
    return `check the credentials, and what they may do${paying}`;
  }

  /** Tries again after each transient error, until the time limit. */
  withRetry<T>(
    request: (client: S3Client, options: { abortSignal?: AbortSignal }) => Promise<T>,
    abortSignal = currentCall().control.signal,
  ): Promise<T> {
    return new Retry(this.host, 'machine', abortSignal).try(() =>
      this.ask((client) => request(client, { abortSignal })),
    );
  }

  private explain(error: unknown, signedFor: string): unknown {
    if (error instanceof TransientError || error instanceof FaultError || isShortage(error)) return error;
    const { name, message, $metadata, $response, $fault } = error as S3ServiceException;
    if (name === 'CredentialsProviderError' || name === 'TokenProviderError')
      return new Error(
        `no AWS credentials (${message}); set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for a public bucket pass --no-sign-request`,
      );
    const status = $metadata?.httpStatusCode ?? $response?.statusCode;
    if (status === undefined) return new Error(describeError(error));
    if (status < 300 && !$fault) return networkError(error); // the body was cut
    const headers = $response?.headers ?? {};
    const region = headers['x-amz-bucket-region'] ?? (error as { Region?: string }).Region;
    const reason = /^(Unknown|Error|\d+)/.test(name) ? (STATUS_CODES[status] ?? '') : name;
    const final = new S3Error(
      status,
      reason,
      message.startsWith('Unknown') ? '' : message.replace(/\.$/, ''),
      this.adviceFor(reason),
    );
    if (region && [301, 307, 400].includes(status) && region !== signedFor) {
      this.region = region;
      return new TransientError(final.message, { isBrief: true });
    }
    const passes =
      status < 300 ||
      isTransientStatus(status) ||
      name === 'RequestTimeout' ||
      'clockSkewCorrected' in ($metadata ?? {});
    return passes ? new TransientError(final.message, { waitSeconds: pauseAskedBy(headers), isBrief: false }) : final;
  }
}
