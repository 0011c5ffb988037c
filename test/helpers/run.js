// Drives the real command in temporary folders.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  closeSync,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { peerPython } from '../../scripts/peers.js';
import { MINIO_PASSWORD, MINIO_USER } from '../../scripts/servers.js';
import { root, works } from '../../scripts/system.js';

export const MAIN = join(root, 'bin/shardmill.cjs');
export const shared = (path) => join(root, '../shared', path);
/** Property tests are seeded, so a failure comes back. */
export const SEEDED = { seed: 20_240_607, numRuns: 300 };

/** A prefix that holds a command to 1.5 GB of data and a minute of CPU time, or more for a longer fuzz run. */
export const CAPPED = ['prlimit', '--data=1500000000', `--cpu=${60 * (process.env.FUZZ_SCALE ?? 1)}`];

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'shardmill-test-')));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
process.env.XDG_STATE_HOME = join(scratch, 'state');
/** For npm. The other tests do without extra certificates, which double the start of every process. */
export const ORIGINAL_ENV = { ...process.env };
delete process.env.NODE_EXTRA_CA_CERTS;
// No test may reach a real service, or go through the machine's proxy. Those that need one name a server on loopback.
for (const name of Object.keys(process.env))
  if (/^(AWS|HF|HUGGING_FACE)_|^(https?|no)_proxy$/i.test(name)) delete process.env[name];
Object.assign(process.env, {
  AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
  AWS_ACCESS_KEY_ID: MINIO_USER,
  AWS_SECRET_ACCESS_KEY: MINIO_PASSWORD,
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: join(scratch, 'no-config'),
  AWS_SHARED_CREDENTIALS_FILE: join(scratch, 'no-credentials'),
  HF_ENDPOINT: 'http://127.0.0.1:9',
  HF_TOKEN_PATH: join(scratch, 'no-token'),
});
export const newFolder = () => mkdtempSync(join(scratch, 't'));

/** Options for a test that needs something a user may lack. In CI it runs anyway, and fails. */
export function needs(what, isThere) {
  return { skip: !isThere && process.env.CI !== 'true' && `needs ${what}` };
}
export const needsShared = needs('the public test files in ../shared', existsSync(shared('data')));
export const needsPython = needs('the Python readers (see CONTRIBUTING.md)', existsSync(peerPython));
export const needsProgram = (name) => needs(name, works('sh', '-c', 'command -v "$0"', name));
export const needsAll = (...all) => ({ skip: all.find(({ skip }) => skip)?.skip ?? false });

/** Both ends of a new pipe. Unlike the pipes of `spawn`, they can be read and written synchronously. */
function openPipe(path) {
  execFileSync('mkfifo', [path]);
  const both = openSync(path, 'r+'); // without it, each of the next two would wait for the other
  const ends = { reader: openSync(path, 'r'), writer: openSync(path, 'w') };
  closeSync(both);
  return ends;
}

/** The server ends by itself with this process, which closes the pipe of requests. */
function startForkServer() {
  const folder = newFolder();
  const requests = openPipe(join(folder, 'requests'));
  const replies = openPipe(join(folder, 'replies'));
  spawn(peerPython, [join(root, 'test/helpers/fork_server.py')], {
    stdio: [requests.reader, replies.writer, 'inherit'],
    env: { ...process.env, OPENBLAS_NUM_THREADS: '1', PYTHONWARNINGS: 'ignore:This process:DeprecationWarning' },
  }).unref();
  closeSync(requests.reader);
  closeSync(replies.writer);
  return { folder, requests: requests.writer, replies: replies.reader };
}
let forkServer;

/** Runs Python code that prints JSON. Each call has a process of its own, forked from one that has done the imports. */
export function python(code, ...args) {
  const { folder, requests, replies } = (forkServer ??= startForkServer());
  const stdout = join(folder, 'stdout');
  const stderr = join(folder, 'stderr');
  const request = { code, args: args.map(String), cwd: process.cwd(), env: process.env, stdout, stderr };
  writeFileSync(requests, `${JSON.stringify(request)}\n`);
  const reply = Buffer.alloc(1);
  if (readSync(replies, reply) === 0) throw new Error('the Python fork server has ended');
  if (reply[0] !== 0) throw new Error(`Python failed: ${code}\n${readFileSync(stderr)}`);
  return JSON.parse(readFileSync(stdout));
}

/** Starts the command. `result` gives its status and output. */
export function start(args, { cwd, env, input, prefix = [] } = {}) {
  const [program, ...rest] = [...prefix, process.execPath, MAIN, ...args.map(String)];
  const child = spawn(program, rest, { cwd, env: { ...process.env, ...env } });
  const out = [];
  const err = [];
  child.stdout.on('data', (chunk) => out.push(chunk));
  child.stderr.on('data', (chunk) => err.push(chunk));
  child.stdin.on('error', () => {}).end(input);
  const result = new Promise((resolve) =>
    child.on('close', (status, signal) => {
      const bytes = Buffer.concat(out);
      resolve({
        status,
        signal,
        bytes,
        stderr: Buffer.concat(err).toString(),
        get stdout() {
          return bytes.toString();
        },
        get json() {
          return JSON.parse(bytes.length > 0 && bytes[0] === 0x7b ? bytes : this.stderr.trim().split('\n').at(-1));
        },
      });
    }),
  );
  return { child, result };
}

/** Runs the command, and checks its exit status. */
export async function expectExit(status, args, options) {
  const result = await start(args, options).result;
  assert.equal(result.status, status, `shardmill ${args.join(' ')}\n${result.stderr}`);
  return result;
}
export const succeed = (args, options) => expectExit(0, args, options);

/** The deadline only ends a test that would hang, so it is long enough for a very busy machine. */
export async function waitFor(what, isTrue, seconds = 180) {
  const deadline = Date.now() + seconds * 1000;
  while (!(await isTrue())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(10);
  }
}

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
export const list = (folder) => (existsSync(folder) ? readdirSync(folder).sort() : []);

/** Each file below a folder, with the hash of its content. */
export function hashTree(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  return Object.fromEntries(files.sort().map((name) => [name, sha256(readFileSync(join(folder, name)))]));
}

export function writeScript(path, body) {
  writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path;
}

/** An environment in which each helper process runs `code` before each call. It sees `message` and its first argument, `task`. */
export function spyOnHelpers(code) {
  const path = join(newFolder(), 'spy.cjs');
  writeFileSync(
    path,
    `const { emit } = process;
    process.emit = function (name, message) {
      const task = message?.args?.[0];
      if (name === 'message' && task?.video) { ${code} }
      return emit.apply(this, arguments);
    };`,
  );
  return { NODE_OPTIONS: `--require ${path}` };
}

export function isRunning(pid) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).startsWith('Z');
  } catch {
    return false;
  }
}

/** The records in a job folder's journals, but for those that reserve a result's place. */
export function readJournals(jobFolder) {
  const folder = join(jobFolder, 'plans', list(join(jobFolder, 'plans')).at(-1), 'journal');
  const lines = list(folder).flatMap((name) => readFileSync(join(folder, name), 'utf8').split('\n'));
  const records = lines.filter((line) => line.endsWith('}')).map((line) => JSON.parse(line));
  return records.filter(({ state }) => state !== 'replace');
}
