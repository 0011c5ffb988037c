// A project in the current folder: what the model knows of it, and the rules that each run is held to.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { hashTree } from '../helpers/run.js';
import { call, callAndAbort, callAndKill } from './calls.js';
import { writeChanges } from './inputs.js';
import { hashesIn } from './outputs.js';

/** `list` less `taken`, where each of those cancels one. */
function without(list, taken) {
  const left = [...list];
  for (const value of taken) if (left.includes(value)) left.splice(left.indexOf(value), 1);
  return left;
}

function assertNone(samples, problem, more = '') {
  assert.ok(samples.length === 0, `${problem}: ${samples.join('; ')}\n${more}`);
}

export class Project {
  state = { sources: [], rows: [], flag: 0 };
  /** The names that sources once had. */
  removed = [];
  /** For a scenario's own `check`. */
  notes = {};
  /** Set by edits: another tool's shard, the project that this is a copy of, and whether all work may be due again. */
  foreign;
  original;
  mayRedoAll = true;
  hasLostResult = false;

  #counter = 0;
  #contents = 0;
  #files = [];
  #ownFiles = new Map();
  /** The source that each sample comes from. */
  #origins = new Map();
  /** The state at the last finished run, and the flags and sources that the job may have seen since. */
  #finished = structuredClone(this.state);
  #flags = new Set();
  #planned = new Set();
  /** The flag of each source's last finished run. A kept result still has it when its source comes back. */
  #flagOf = new Map();
  /** Whether a run was stopped since, and whether one had `--overwrite`. */
  #wasStopped = false;
  #mayLose = false;
  #wasOverwritten = false;
  #lastRunMs = 0;

  /** `draw` is replaced for each step, so that a step's choices do not depend on those of the others. */
  constructor(scenario, tuning, log) {
    Object.assign(this, { scenario, tuning, log });
  }

  count = () => ++this.#counter;
  newContent = () => this.#contents++;
  pick = (list) => list[this.draw(list.length)];
  has = (name) => this.state.sources.some((source) => source.name === name);

  addOwnFile(path, text) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    this.#ownFiles.set(path, text);
    return path;
  }

  async writeInputs() {
    const files = await this.scenario.files(this.state);
    writeChanges(this.#files, files);
    this.#files = files;
  }

  /** `retry` has the flags of the last run, and the inputs too if they are named one by one. */
  get canRetry() {
    const { state, scenario } = this;
    const hasSameNames = this.#planned.size === state.sources.length && [...this.#planned].every(this.has);
    return !this.#hasOtherFlag && (!scenario.namesInputs || (hasSameNames && !this.#wasStopped));
  }

  get #hasOtherFlag() {
    const ofKept = this.scenario.keeps ? this.state.sources.flatMap(({ name }) => this.#flagOf.get(name) ?? []) : [];
    return [...this.#flags, ...ofKept].some((flag) => flag !== this.state.flag);
  }

  get #lacksInput() {
    return !this.scenario.keeps && !this.scenario.follows && ![...this.#planned].every(this.has);
  }

  get #lacksVideoOfRow() {
    return this.state.rows.some(({ name }) => !this.has(name));
  }

  #options(more) {
    const { scenario, state, tuning } = this;
    const fitting = Object.entries(tuning).filter(([name]) => name !== scenario.lacksOption);
    return { ...scenario.options(state), ...Object.fromEntries(fitting), ...more };
  }

  /** The samples of a clean run. */
  #expect() {
    const sources = this.state.sources.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return sources.flatMap((source) => {
      const samples = this.scenario.expect(source, this.state);
      for (const sample of samples) this.#origins.set(sample, source.name);
      return samples;
    });
  }

  #notePlan() {
    this.#flags.add(this.state.flag);
    for (const { name } of this.state.sources) this.#planned.add(name);
  }

  /** The samples whose source is gone, of which the output has the only copy. */
  #orphansAmong(samples) {
    return this.scenario.follows
      ? []
      : samples.filter((sample) => this.#origins.has(sample) && !this.has(this.#origins.get(sample)));
  }

  /** What holds after any run, however it ended. */
  #checkNothingLost(before, after) {
    for (const [path, text] of this.#ownFiles)
      assert.equal(existsSync(path) && readFileSync(path, 'utf8'), text, `the user's ${path} is lost`);
    if (this.original)
      assert.deepEqual(hashTree(this.original.folder), this.original.hashes, 'a run in a copy changed the original');
    const lost = this.#orphansAmong(before).filter((sample) => !after.includes(sample));
    if (!this.#mayLose) assertNone(lost, 'results whose input is gone are lost');
  }

  /** Starts the command, and stops it at a random moment or after one of its tasks. */
  async stop(how, overwrite) {
    this.#expect();
    const before = await this.scenario.read();
    this.#wasOverwritten ||= overwrite;
    const afterMs = (this.#lastRunMs * this.draw(100)) / 100;
    this.log(`${how}${overwrite ? ' with --overwrite' : ''}`);
    const options = this.#options(overwrite && { overwrite });
    if (how === 'one task of two') await call(this.scenario.call, { ...options, task: `${this.draw(2)}/2` });
    else await (how === 'SIGKILL' ? callAndKill : callAndAbort)(this.scenario.call, options, afterMs);
    this.#notePlan();
    this.#wasStopped = this.mayRedoAll = true;
    this.#mayLose ||= overwrite;
    this.#checkNothingLost(before, await this.scenario.read());
  }

  async #call(way) {
    const { scenario, state } = this;
    if (way === 'retry') return [await call('retry', { job: scenario.job ?? scenario.options(state).output })];
    if (way !== 'tasks') return [await call(scenario.call, this.#options(way === 'overwrite' && { overwrite: true }))];
    const rank = this.draw(2);
    const first = await call(scenario.call, this.#options({ task: `${rank}/2` }));
    return first.refusal ? [first] : [first, await call(scenario.call, this.#options({ task: `${1 - rank}/2` }))];
  }

  /** Runs it one way and checks the outcome. Gives `done`, or else `refused` or `failed` where the rules call for that. */
  async run(way) {
    const { scenario, foreign } = this;
    if (way === 'overwrite' && this.#hasOtherFlag) scenario.makeRoom?.();
    const expected = this.#expect();
    const before = await scenario.read();
    if (foreign) writeFileSync(foreign.path, foreign.bytes);
    const hashes = hashesIn('out');
    const workBefore = scenario.countWork?.();
    const started = performance.now();
    this.log(way);
    const outcomes = await this.#call(way);
    const elapsedMs = performance.now() - started;
    const { refusal } = outcomes.at(-1);
    if (refusal) {
      this.log(`refused: ${refusal.split('\n')[0]}`);
      // An entry that comes back may have an output from before an --overwrite, which may have had another command.
      const mayPredateOverwrite = this.#wasOverwritten && /before an --overwrite that left them out/.test(refusal);
      // A killed --overwrite has given up the old shards, and only the same flag goes on without their gone videos.
      const isOverwriteUnfinished = this.#mayLose && /are gone, and their samples cannot stay/.test(refusal);
      const isPartlyLost = scenario.spreads && this.hasLostResult && /are gone, and their samples cannot/.test(refusal);
      const isCalledFor =
        foreign ||
        isOverwriteUnfinished ||
        isPartlyLost ||
        mayPredateOverwrite ||
        this.#lacksVideoOfRow ||
        (way !== 'overwrite' && (this.#hasOtherFlag || this.#lacksInput));
      assert.ok(isCalledFor, `no rule calls for this refusal: ${refusal}`);
      assert.deepEqual(hashesIn('out'), hashes, 'a refused run changed the output');
    } else assert.ok(!foreign, `the run went on beside another tool's ${foreign?.path}`);
    if (foreign) rmSync(foreign.path);
    this.foreign = undefined;
    this.#mayLose ||= way === 'overwrite';
    this.#wasOverwritten ||= way === 'overwrite';
    const after = await scenario.read();
    this.#checkNothingLost(before, after);
    if (refusal) return 'refused';

    this.#notePlan();
    const reports = outcomes.map(({ report }) => report);
    // When shares run again under one plan, the first may audit the whole, and rightly miss what the second has to do.
    const isEarlyAudit = ({ audit, failures }, i) => i < reports.length - 1 && audit && failures.length === 0;
    const failed = reports.find((report, i) => !report.ok && !isEarlyAudit(report, i));
    // `retry` keeps to the planned inputs, and cannot redo what needs one that is gone.
    const keepsToPlan = way === 'retry' && this.#lacksInput;
    if (failed) {
      assert.ok(keepsToPlan || this.#lacksVideoOfRow, `the run failed: ${JSON.stringify(failed.failures)}`);
      this.log(`failed: ${failed.failures[0]?.cause}`);
      this.#wasStopped = this.mayRedoAll = true;
      return 'failed';
    }
    const extra = this.#checkSamples(expected, before, after);
    // A share's report covers only its own task.
    if (way !== 'tasks') this.#checkListed(extra, reports[0]);
    if (!this.mayRedoAll && way !== 'overwrite') this.#checkWork(reports, workBefore);
    if (keepsToPlan) return 'done';
    this.#lastRunMs = Math.max(elapsedMs, this.#lastRunMs / 2);
    this.#finished = structuredClone(this.state);
    for (const { name } of this.state.sources) this.#flagOf.set(name, this.state.flag);
    this.#flags.clear();
    this.#planned.clear();
    this.#notePlan();
    this.#wasStopped = this.#mayLose = this.mayRedoAll = this.hasLostResult = false;
    await scenario.check?.(this);
    return 'done';
  }

  /** The samples are those of a clean run, and some whose source is gone. Gives those. */
  #checkSamples(expected, before, after) {
    const missing = without(expected, after);
    assertNone(missing, 'samples are missing', `There are: ${after.join('; ')}`);
    const extra = without(after, expected);
    const orphans = this.#orphansAmong(before);
    const stale = without(extra, this.scenario.hasTwins ? orphans : new Set(orphans));
    assertNone(stale, 'samples are stale or there twice');
    if (this.scenario.isOrdered && extra.length === 0)
      assert.deepEqual(after, expected, 'the samples are out of order');
    return extra;
  }

  #checkListed(extra, report) {
    const kept = (report.kept ?? []).map(({ source, output }) => `${source} ${output}`);
    const isListed = (name) => kept.some((entry) => new RegExp(`(^|/)${name}\\b`).test(entry));
    const unlisted = extra.filter((sample) => !isListed(this.#origins.get(sample)));
    assertNone(unlisted, 'kept samples are not in the report', `It has: ${kept.join('; ')}`);
  }

  /** Only the sources that are new or changed are worked on. */
  #checkWork(reports, workBefore) {
    const { workOf, countWork } = this.scenario;
    if (!workOf && !countWork) return;
    const describe = ({ sources, rows }, name) =>
      JSON.stringify([
        sources.find((source) => source.name === name),
        rows
          .filter((row) => row.name === name)
          .map((row) => JSON.stringify(row))
          .sort(),
      ]);
    const changed = this.state.sources.filter(
      ({ name }) => describe(this.state, name) !== describe(this.#finished, name),
    );
    const work = countWork ? countWork() - workBefore : reports.reduce((sum, report) => sum + (workOf(report) || 0), 0);
    assert.ok(work <= changed.length, `${changed.length} sources are new or changed, but ${work} were worked on`);
  }
}
