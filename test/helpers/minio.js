// A real MinIO on loopback, and a relay in front of it that counts, delays or breaks requests.
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { Agent, createServer, request as forward } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import * as s3 from '@aws-sdk/client-s3';
import pLimit from 'p-limit';
import { minioProgram } from '../../scripts/peers.js';
import { findFreePort, spawnMinio } from '../../scripts/servers.js';
import { needs, newFolder, sha256, waitFor } from './run.js';

const COMMANDS = { ...s3 };
const SHARED_PORT = Number(process.env.SHARDMILL_TEST_MINIO_PORT);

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

/** Runs a MinIO on `port`, and gives the function that ends it. */
function runOwnServer(port, folder) {
  const child = spawnMinio(port, folder);
  return async () => child.kill('SIGKILL') && once(child, 'exit');
}

/** Leads `port` to the shared MinIO, and gives the function that closes it, so that one file can have an outage alone. */
async function forwardToSharedServer(port) {
  const sockets = new Set();
  const server = createTcpServer({ noDelay: true }, (near) => {
    const far = connect({ port: SHARED_PORT, host: '127.0.0.1', noDelay: true });
    sockets.add(near.on('close', () => sockets.delete(near)));
    pipeline(near, far, near, () => {});
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}

let bucketCount = 0;

/**
 * Under `npm run test:full` this is the one MinIO of all files, reached through this process: a command that uses it
 * must not be run synchronously. Otherwise it is a server of its own, with its files in `folder`.
 */
export async function startMinio(folder = newFolder()) {
  const port = await findFreePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const client = newClient(endpoint);
  let endServer;
  const minio = {
    endpoint,
    async start() {
      endServer = SHARED_PORT ? await forwardToSharedServer(port) : runOwnServer(port, folder);
      await waitFor('MinIO', () => client.send(new s3.ListBucketsCommand()).catch(() => false));
    },
    async stop() {
      await endServer();
      client.destroy();
    },
    async newBucket() {
      const bucket = new Bucket(client, `bucket-${process.pid}-${bucketCount++}`);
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

/** A new bucket for the length of a test. The environment leads commands to it, through a relay. */
export async function relayedBucket(context) {
  const minio = await startMinio();
  const relay = await startRelay(minio.endpoint);
  context.after(() => (relay.close(), minio.stop()));
  Object.assign(process.env, relay.env);
  return { relay, bucket: await minio.newBucket() };
}
