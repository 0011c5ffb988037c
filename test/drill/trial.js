// One command under one fault, and what must hold after it.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { hashTree, list, newFolder, start, waitFor } from '../helpers/run.js';

const LIMIT_MS = 90_000;
/** Job folders, and work in progress under a hidden or a `.partial` name. */
const NOT_FINAL = /(^|\/)\.|\.(job|partial)\//;
const LEFTOVER = /\.partial$|\.tmp$|(^|\/)\.shardmill/;

const finalFiles = (cwd) =>
  Object.fromEntries(Object.entries(hashTree(join(cwd, 'out'))).filter(([name]) => !NOT_FINAL.test(name)));

/** The processes that a trial's command started carry its folder in their environment. */
function processesOf(cwd) {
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
  misbehave = () => false;

  /** Paths go into some outputs, so all the trials of one lane use one folder. */
  constructor(lane, scenario, draw) {
    Object.assign(this, { lane, scenario, draw, cwd: lane.cwd, clean: lane.clean.get(scenario) });
    fs.rmSync(this.cwd, { recursive: true, force: true });
    fs.mkdirSync(join(this.cwd, 'out'), { recursive: true });
    for (const name of new Set(scenario.inputs.map((input) => input.split('/')[0])))
      fs.cpSync(join(lane.inputs, name), join(this.cwd, name), { recursive: true });
    lane.trial = this;
  }

  pick = (values) => values[this.draw(Math.max(1, values.length))];
  /** In milliseconds. The first part of a run is Node's own start. */
  moment = () => Math.round(this.clean.ms * (0.15 + this.draw(900) / 1000));
  onEnd = (action) => this.endings.push(action);
  serve = (misbehave) => (this.misbehave = misbehave);

  start({ env, prefix } = {}) {
    const { line, last = [] } = this.scenario;
    const own = { DRILL_TRIAL: this.cwd, TMPDIR: this.cwd, ...env };
    const run = start(line.replaceAll('URL', this.lane.url).split(' ').concat(last), {
      cwd: this.cwd,
      env: own,
      prefix,
    });
    const timer = setTimeout(() => (this.hung = run.child.kill('SIGKILL')), LIMIT_MS);
    void run.result.then(() => clearTimeout(timer));
    return run;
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
      stdout: bytes,
      bytesOnDisk: sizes.reduce((a, b) => a + b, 0),
    };
  }

  checkMessage({ status, signal, stderr, wasCut }, fault) {
    assert.doesNotMatch(stderr, /^\s+at .*:\d+/m, `a stack trace: ${stderr}`);
    if (wasCut) assert.ok(status === 0 || (status === 141 && stderr === ''), `a closed pipe gave ${status}: ${stderr}`);
    else if (signal === null && status !== this.scenario.cleanExit) assert.match(stderr, fault.cause);
    else assert.ok([null, 'SIGKILL', 'SIGTERM'].includes(signal), `it died of ${signal}: ${stderr}`);
  }

  checkOutput(results) {
    const [found, { files, stdout }, { unit = /.*/, showsPartial }] = [finalFiles(this.cwd), this.clean, this.scenario];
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
    if (!showsPartial)
      assert.deepEqual(
        found,
        Object.fromEntries(Object.entries(files).filter(([name]) => units.has(unit.exec(name)[0]))),
        'a partial result has a final name',
      );
  }

  /** Throws if anything does not hold. Gives whether the fault stopped the run. */
  async run(fault) {
    try {
      const results = await fault.run(this);
      assert.ok(!this.hung, 'it hung');
      await waitFor('its processes to end', () => processesOf(this.cwd).length === 0, 10);
      for (const result of results) this.checkMessage(result, fault);
      if (!(fault.changesInput && this.scenario.takesAnyInput)) this.checkOutput(results);
      const rerun = await this.start().result;
      assert.equal(rerun.status, this.scenario.cleanExit, `the rerun: ${rerun.stderr}`);
      assert.deepEqual(finalFiles(this.cwd), this.clean.files, 'the rerun ends unlike a clean run');
      assert.ok(rerun.bytes.equals(this.clean.stdout), "the rerun's stdout is unlike a clean run's");
      assert.deepEqual(
        fs
          .readdirSync(this.cwd, { recursive: true })
          .filter((name) => LEFTOVER.test(name) && !/\.job\/|^logs\//.test(name)),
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

/** A folder, and a server on loopback for the inputs, which honours ranges. */
export async function openLane(inputs) {
  const lane = { inputs, cwd: join(newFolder(), 'trial'), clean: new Map() };
  const server = createServer((request, response) => {
    const whole = fs.readFileSync(join(inputs, request.url));
    const from = Number(/\d+/.exec(request.headers.range ?? '0')[0]);
    response.statusCode = from > 0 ? 206 : 200;
    response.setHeader('content-length', whole.length - from);
    if (from > 0) response.setHeader('content-range', `bytes ${from}-${whole.length - 1}/${whole.length}`);
    if (!lane.trial.misbehave(request, response, whole.subarray(from))) response.end(whole.subarray(from));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  return Object.assign(lane, {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  });
}
