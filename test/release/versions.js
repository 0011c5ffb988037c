// Main and each release, behind one interface.
import assert from 'node:assert/strict';
import { readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/system.js';
import { needs, needsAll, start } from '../helpers/run.js';
import { canBuild, provideRelease, releaseFolder } from './build.js';
import { LAST_RELEASE, RELEASED_COMMITS } from './releases.js';

/** As a prefix, it runs the script `$0` in place of main's. */
const SWAP_SCRIPT = ['sh', '-c', 'node=$1; shift 2; exec "$node" "$0" "$@"'];

class Version {
  constructor(name, folder, commit) {
    const { bin, exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    this.name = name;
    this.commit = commit;
    this.folder = folder;
    this.bin = realpathSync(join(folder, bin.shardmill));
    this.library = join(folder, exports['.'].default);
    this.types = join(folder, exports['.'].types);
  }

  /** `line` is a list of arguments, or text to split at spaces. */
  start(line, { prefix = [], ...options } = {}) {
    const args = Array.isArray(line) ? line : line.split(' ');
    return start(args, { ...options, prefix: [...prefix, ...SWAP_SCRIPT, this.bin] });
  }

  async expectExit(status, line, options) {
    const result = await this.start(line, options).result;
    const said = result.stderr + result.stdout.slice(0, 1000);
    assert.equal(result.status, status, `${this.name} exits ${result.status}, not ${status}: ${line}\n${said}`);
    return result;
  }
}

export const main = new Version('main', root);

/** Declares one test for each release. With `since`, earlier ones are left out. `body` gets the release and the test's context. */
export function testEachRelease(name, body, { since, ...options } = {}) {
  for (const commit of RELEASED_COMMITS.slice(Math.max(0, RELEASED_COMMITS.indexOf(since)))) {
    test(`${commit}: ${name}`, needsAll(needs('the git history', canBuild(commit)), options), async (context) => {
      await provideRelease(commit);
      await body(new Version(`release ${commit}`, releaseFolder(commit), commit), context);
    });
  }
}

export const testLastRelease = (name, body, options) =>
  testEachRelease(name, body, { ...options, since: LAST_RELEASE });
