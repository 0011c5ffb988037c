// What main does differently from the last release on purpose. Each key is the bold start of an entry in CHANGELOG.md.
// The other tests in this folder allow no difference, so a break that is not here fails them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { WORKER } from './inputs.js';

/** `observe` runs a version in a folder that has `inputs`. It gives `was` in the release, and `now` in main. */
const exit = (line, inputs = ['tars'], was = 0) => ({
  inputs,
  observe: async (version, cwd) => (await version.start(line, { cwd }).result).status,
  was,
  now: 2,
});

const samples = (line, was, now) => ({
  inputs: ['tars'],
  async observe(version, cwd) {
    for (const name of ['a', 'b']) writeFileSync(`${cwd}/${name}.txt`, `tars/${name}.tar\n`);
    return (await version.expectExit(0, `${line} -o out/all.tar --json`, { cwd })).json.samples;
  },
  was,
  now,
});

export const BREAKS = {
  'Lists add up': samples('cat -T a.txt -T b.txt', 90, 160),
  'Inputs beside a list count': samples('cat tars/c.tar -T a.txt', 70, 130),
  'A second output is refused': exit('cat tars/a.tar -o out/a.tar -o out/b.tar'),
  'An empty value is refused': exit(['cat', 'tars/a.tar', '--exclude-keys', '', '-o', 'out/a.tar']),
  'A switch takes only yes or no': exit('verify tars/a.tar --deep=please'),
  'A stray argument is refused': exit('doctor now'),
  'Every number has a range': exit('frames videos/a.mp4 -o out/f --dry-run --stall-timeout 9999999', ['videos']),
  'An unfilled placeholder is refused': exit('cat tars/a.tar -o out/{name}.tar'),
  'An unknown option is refused': {
    inputs: ['tars'],
    async observe(version, cwd) {
      const { ls } = await import(pathToFileURL(version.library));
      return ls({ inputs: [`${cwd}/tars`], feilds: ['txt'] }).then(
        () => 'ran',
        (error) => error.message,
      );
    },
    was: 'ran',
    now: 'ls has no option feilds; did you mean fields?',
  },
  'Text must be UTF-8': {
    ...exit(),
    observe(version, cwd) {
      writeFileSync(`${cwd}/keys.txt`, Buffer.from('caf\xe9\n', 'latin1'));
      return exit('cat tars/a.tar --exclude-keys keys.txt -o out/a.tar').observe(version, cwd);
    },
  },
  'A caption that links out of its tar fails its video': {
    inputs: ['videos'],
    observe(version, cwd) {
      symlinkSync('/nowhere.txt', `${cwd}/videos/a.txt`);
      execFileSync('tar', ['cf', '../linked.tar', 'a.mp4', 'a.txt'], { cwd: `${cwd}/videos` });
      return exit('clips linked.tar --count 1 -o out/c.tar').observe(version, cwd);
    },
    was: 0,
    now: 1,
  },
  '`fanout` and `audit` refuse a URL as their output': exit(
    `fanout --manifest program/m.jsonl -o s3://lab/texts --workers 1 --dry-run ${WORKER}`,
    ['program'],
  ),
  'Job folders have format 2': {
    inputs: ['tars'],
    async observe(version, cwd) {
      const { jobDir } = (await version.expectExit(0, 'cat tars/a.tar -o out/%d.tar --json', { cwd })).json;
      return JSON.parse(readFileSync(`${jobDir}/plans/00001/plan.json`, 'utf8')).formatVersion;
    },
    was: 1,
    now: 2,
  },
  "The first release's `to-video` results are made again": { shownIn: 'half-done.js' },
};

export function listedBreaks(changelog) {
  const section = /^## Breaks\n(.*?)^## /ms.exec(changelog);
  assert.ok(section, 'the changelog has no section on breaks');
  return [...section[1].matchAll(/^- \*\*(.+?)\.?\*\*/gm)].map(([, name]) => name);
}
