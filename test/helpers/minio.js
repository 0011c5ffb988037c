// A real MinIO on loopback, and a relay in front of it that counts, delays or breaks requests.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { Agent, createServer, request as forward } from 'node:http';
import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import getPort from 'get-port';
import pLimit from 'p-limit';
import { minioProgram } from '../../scripts/peers.js';
import { needs, newFolder, sha256, waitFor } from './run.js';

const COMMANDS = { ...s3 };

export const needsMinio = needs('MinIO', existsSync(minioProgram));

function newClient(endpoint) {
  // Only for this client: the tests must see it if the command prints the warning.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const client = new s3.S3Client({ endpoint, region: 'us-east-1', forcePathStyle: true });
  delete process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED;
  return client;
}

/** The tests' own way into a bucket, which shares no code with the command's. */
class Bucket {
  constructor(client, name) {
    Object.assign(this, { name, url: `s3://${name}` });
    this.send = (command, input) => client.send(new COMMANDS[`${command}Command`]({ Bucket: name, ...input }));
  }

  put = (Key, Body) => this.send('PutObject', { Key, Body });
  remove = (Key) => this.send('DeleteObject', { Key });
  get = async (Key) => Buffer.from(await (await this.send('GetObject', { Key })).Body.transformToByteArray());
  openUploads = async (Prefix) => (await this.send('ListMultipartUploads', { Prefix })).Uploads ?? [];
  putAll = (entries) => pLimit(16).map(entries, ([key, body]) => this.put(key, body));

  putFolder(folder, prefix) {
    const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
    return this.putAll(names.map((name) => [prefix + name, readFileSync(join(folder, name))]));
  }

  async keys(Prefix = '', ContinuationToken) {
    const { Contents = [], NextContinuationToken: next } = await this.send('ListObjectsV2', {
      Prefix,
      ContinuationToken,
    });
    return [...Contents.map(({ Key }) => Key), ...(next ? await this.keys(Prefix, next) : [])];
  }

  /** As `hashTree` gives for a folder. */
  async hashes(prefix) {
    const hash = async (key) => [key.slice(prefix.length), sha256(await this.get(key))];
    return Object.fromEntries(await pLimit(8).map(await this.keys(prefix), hash));
  }
}

export async function startMinio(data = newFolder()) {
  const address = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
  const env = {
    HOME: data,
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_ROOT_USER: process.env.AWS_ACCESS_KEY_ID,
    MINIO_ROOT_PASSWORD: process.env.AWS_SECRET_ACCESS_KEY,
  };
  let [child, buckets] = [undefined, 0];
  process.on('exit', () => child.kill('SIGKILL'));
  const endpoint = `http://${address}`;
  const client = newClient(endpoint);
  const minio = {
    endpoint,
    async start() {
      child = spawn(minioProgram, ['server', '--quiet', '--address', address, join(data, 'data')], {
        env,
        stdio: 'ignore',
      });
      await waitFor('MinIO', () => client.send(new s3.ListBucketsCommand()).catch(() => false));
    },
    async stop() {
      if (child.kill('SIGKILL')) await once(child, 'exit');
      client.destroy();
    },
    async newBucket() {
      const bucket = new Bucket(client, `bucket-${buckets++}`);
      await bucket.send('CreateBucket');
      return bucket;
    },
  };
  await minio.start();
  return minio;
}

/**
 * `relay.before(request, response)` may wait, and gives true if it has dealt with the request itself. `relay.log` has
 * each request's method, path, query and range, and the bytes of its reply.
 */
export async function startRelay(endpoint) {
  const agent = new Agent({ keepAlive: true });
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const [path, query = ''] = url.replace(/^http:\/\/[^/]*/, '').split('?');
    const entry = { method, path: decodeURIComponent(path), query, range: headers.range, bytes: 0 };
    relay.log.push(entry);
    if (await relay.before?.(request, response, entry)) return;
    const onward = forward(endpoint, { method, path: path + (query && `?${query}`), headers, agent }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers);
      reply.on('data', (chunk) => (entry.bytes += chunk.length)).on('error', () => response.destroy());
      if (!relay.after?.(reply, response, entry)) reply.pipe(response);
    });
    response.on('close', () => response.writableFinished || onward.destroy());
    request.pipe(onward.on('error', () => response.destroy()));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const relay = {
    log: [],
    endpoint: `http://127.0.0.1:${server.address().port}`,
    /** The objects that were read since the last call, in order of name. */
    takeReads: () =>
      [
        ...new Set(
          relay.log
            .splice(0)
            .flatMap(({ method, path, query }) =>
              method === 'GET' && query.includes('GetObject') ? path.replace(/^\/[^/]*\//, '') : [],
            ),
        ),
      ].sort(),
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
  relay.env = { AWS_ENDPOINT_URL: relay.endpoint };
  return relay;
}
