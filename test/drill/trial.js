// One command under one fault, and what must hold after it.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { basename, dirname, join } from 'node:path';
import { startRelay } from '../helpers/minio.js';
import { list, newFolder, start, waitFor } from '../helpers/run.js';
import { finalFiles, namesOutsideJobs } from './files.js';

const LIMIT_MS = 90_000;
let outputs = 0;

/** The processes that a trial's command started carry its folder in their environment. */
export function processesOf(cwd) {
  return list('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && fs.readFileSync(`/proc/${pid}/environ`, 'latin1').includes(`DRILL_TRIAL=${cwd}\0`);
    } catch {
      return false;
    }
  });
}

export class Trial {
  endings = [];
  children = [];
  misbehave = () => false;
  /** The run that must finish the job after the fault. */
  finish = () => this.start().result;

  /** Paths go into some outputs, so all the trials of one lane use one folder. */
  constructor(lane, scenario, draw) {
    Object.assign(this, { lane, scenario, draw, cwd: lane.cwd, clean: lane.clean.get(scenario), line: scenario.line });
    this.reset();
    this.prefix = `out-${outputs++}/`;
    lane.trial = this;
  }

  reset() {
    fs.rmSync(this.cwd, { recursive: true, force: true });
    this.copyInputs();
  }

  copyInputs() {
    fs.mkdirSync(join(this.cwd, 'out'), { recursive: true });
    const { inputs, undisturbed = [] } = this.scenario;
    for (const name of new Set([...inputs, ...undisturbed].map((input) => input.split('/')[0])))
      fs.cpSync(join(this.lane.inputs, name), join(this.cwd, name), { recursive: true });
    if (this.scenario.has.includes('links'))
      for (const name of inputs) fs.symlinkSync(join('..', name), join(this.cwd, 'out', basename(name)));
  }

  pick = (values) => values[this.draw(Math.max(1, values.length))];
  /** A random moment of a run, in milliseconds. It skips the first 15%, which is Node's own start. */
  moment = () => Math.round(this.clean.ms * (0.15 + this.draw(900) / 1000));
  onEnd = (action) => this.endings.push(action);
  serve = (misbehave) => (this.misbehave = misbehave);

  /** Starts the scenario's command with `flags` added, or else the one in `args`. */
  start({ env, prefix, flags = [], args } = {}) {
    const words = this.line
      .replaceAll('URL', this.lane.url)
      .replaceAll('BUCKET', this.lane.bucket?.url)
      .replaceAll('OUT/', this.prefix)
      .split(' ')
      .concat(this.scenario.last ?? []);
    words.splice(
      words.findIndex((word) => word.startsWith('-')),
      0,
      ...flags,
    );
    const own = {
      DRILL_TRIAL: this.cwd,
      TMPDIR: this.cwd,
      SHARDMILL_RETRY_SECONDS: '2',
      ...this.lane.relay?.env,
      ...env,
    };
    const run = start(args ?? words, { cwd: this.cwd, env: own, prefix });
    this.children.push(run.child);
    const timer = setTimeout(() => (this.hung = run.child.kill('SIGKILL')), LIMIT_MS);
    void run.result.then(() => clearTimeout(timer));
    if (!this.scenario.has.includes('bucket')) return run;
    const mirrored = async (result) => (
      await (this.mirroring = Promise.resolve(this.mirroring).then(() => this.mirror())),
      result
    );
    return { ...run, result: run.result.then(mirrored) };
  }

  async mirror() {
    const { bucket } = this.lane;
    fs.rmSync(join(this.cwd, 'out'), { recursive: true, force: true });
    fs.mkdirSync(join(this.cwd, 'out'));
    for (const key of await bucket.keys(this.prefix)) {
      const path = join(this.cwd, 'out', key.slice(this.prefix.length));
      const bytes = await bucket.get(key).catch((error) => assert.equal(error.name, 'NoSuchKey'));
      fs.mkdirSync(dirname(path), { recursive: true });
      // The index has the name of its folder.
      if (bytes)
        fs.writeFileSync(path, key.endsWith('.json') ? String(bytes).replace(this.prefix.slice(0, -1), '') : bytes);
    }
  }

  async measureCleanRun() {
    const started = performance.now();
    const { status, stderr, bytes } = await this.start().result;
    assert.equal(status, this.scenario.cleanExit, stderr);
    const sizes = fs
      .readdirSync(join(this.cwd, 'out'), { recursive: true })
      .map((name) => 4096 + fs.statSync(join(this.cwd, 'out', name)).size);
    return {
      ms: performance.now() - started,
      files: finalFiles(this.cwd),
      names: namesOutsideJobs(this.cwd),
      stdout: bytes,
      bytesOnDisk: sizes.reduce((a, b) => a + b, 0),
    };
  }

  /** Makes `run` the one that finishes the job, and what it writes after `changeInputs` the output to expect. */
  async expectOutputOf(run, changeInputs) {
    changeInputs?.();
    const { expected } = this.lane;
    const key = `${this.fault.name}: ${this.line}`;
    if (!expected.has(key)) {
      const { status, stderr } = await run();
      assert.equal(status, 0, `the clean run: ${stderr}`);
      expected.set(key, { files: finalFiles(this.cwd), names: namesOutsideJobs(this.cwd) });
    }
    this.clean = { ...this.clean, ...expected.get(key) };
    this.finish = run;
    this.reset();
  }

  checkMessage({ status, signal, stderr, wasCut }, fault) {
    assert.doesNotMatch(stderr, /^\s+at .*:\d+/m, `a stack trace: ${stderr}`);
    if (wasCut) assert.ok(status === 0 || (status === 141 && stderr === ''), `a closed pipe gave ${status}: ${stderr}`);
    else if (signal === null && status !== this.scenario.cleanExit) assert.match(stderr, fault.cause);
    else assert.ok([null, 'SIGKILL', 'SIGTERM'].includes(signal), `it died of ${signal}: ${stderr}`);
  }

  checkOutput(results, { keepsOlder }) {
    const found = finalFiles(this.cwd);
    const { files, stdout } = this.clean;
    const { unit = /.*/, showsPartial, isTable } = this.scenario;
    if (results.some(({ status }) => status === 0))
      assert.deepEqual(found, files, 'exit 0, and not everything is there');
    for (const { status, bytes } of results.filter(({ wasCut }) => !wasCut)) {
      assert.ok(
        bytes.equals(stdout.subarray(0, status === 0 ? undefined : bytes.length)) ||
          !this.scenario.has.includes('stdout'),
        'stdout has other bytes',
      );
    }
    const units = new Set(Object.keys(found).map((name) => unit.exec(name)?.[0]));
    const lacksForbidden = isTable && results.some(({ stderr }) => /answered 403|permission denied/.test(stderr));
    if (!showsPartial && !keepsOlder && !lacksForbidden)
      assert.deepEqual(
        found,
        Object.fromEntries(Object.entries(files).filter(([name]) => units.has(unit.exec(name)[0]))),
        'a partial result has a final name',
      );
  }

  /** Throws if anything does not hold. Gives whether the fault stopped the run. */
  async run(fault) {
    this.fault = fault;
    try {
      const results = await fault.run(this);
      assert.ok(!this.hung, 'it hung');
      await waitFor('its processes to end', () => processesOf(this.cwd).length === 0, 10);
      for (const result of results) this.checkMessage(result, fault);
      if (!(fault.changesInput && this.scenario.takesAnyInput)) this.checkOutput(results, fault);
      const rerun = await this.finish();
      assert.equal(rerun.status, this.scenario.cleanExit, `the rerun: ${rerun.stderr}`);
      assert.deepEqual(finalFiles(this.cwd), this.clean.files, 'the rerun ends unlike a clean run');
      assert.ok(rerun.bytes.equals(this.clean.stdout), "the rerun's stdout is unlike a clean run's");
      assert.deepEqual(
        namesOutsideJobs(this.cwd).filter(
          (name) => !this.clean.names.includes(name) && !this.scenario.ownScratch?.test(name),
        ),
        [],
        'the rerun leaves litter',
      );
      return results.some(({ status }) => status !== this.scenario.cleanExit);
    } finally {
      for (const pid of processesOf(this.cwd)) process.kill(Number(pid), 'SIGKILL');
      for (const action of this.endings) action();
    }
  }
}

/** A folder, and a server on loopback for the inputs, which honours ranges. `minio` and `bucket` may be absent. */
export async function openLane(inputs, minio, bucket) {
  const relay = minio && (await startRelay(minio.endpoint));
  const lane = { inputs, relay, bucket, cwd: join(newFolder(), 'trial'), clean: new Map(), expected: new Map() };
  const server = createServer((request, response) => {
    const whole = fs.readFileSync(join(inputs, request.url));
    const from = Number(/\d+/.exec(request.headers.range ?? '0')[0]);
    response.statusCode = from > 0 ? 206 : 200;
    response.setHeader('content-length', whole.length - from);
    response.setHeader('etag', '"1"');
    if (from > 0) response.setHeader('content-range', `bytes ${from}-${whole.length - 1}/${whole.length}`);
    if (!lane.trial.misbehave(request, response, whole.subarray(from))) response.end(whole.subarray(from));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return Object.assign(lane, {
    url: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.close().closeAllConnections();
      relay?.close();
    },
  });
}
