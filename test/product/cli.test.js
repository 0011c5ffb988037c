import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { countOf } from '../../dist/src/io/counts.js';
import { expectExit, MAIN, newFolder, succeed, writeScript } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

longTest('every --help has examples', async () => {
  const commandsOf = (help) =>
    [...help.matchAll(/^ {2}shardmill ((?:lerobot )?[a-z-]+) {2,}[A-Z]/gm)].map(([, words]) => words);
  const top = (await succeed(['--help'])).stdout;
  const lerobot = (await succeed(['lerobot', '--help'])).stdout;
  const commands = [...commandsOf(top), ...commandsOf(lerobot)].filter((name) => name !== 'completion');
  assert.ok(commands.includes('lerobot to-video') && commands.includes('frames'));
  for (const command of commands)
    assert.match(
      (await succeed([...command.split(' '), '--help'])).stdout,
      new RegExp(`Examples:\\n {2}shardmill ${command}`),
    );
});

test('a mistyped flag or command gets a suggestion', async () => {
  for (const [line, suggestion] of [
    ['frames v -o o --evry 3', '--every'],
    ['frames v --ouput o', '--output'],
    ['frames v -o o --no-prun', '--no-prune'],
    ['cat x --max_count=3', '--max-count'],
    ['lerobot merge -o o --allow-mising', '--allow-missing'],
    ['frame v -o o', '"frames"'],
    ['stauts', '"status"'],
  ])
    assert.ok((await expectExit(2, line.split(' '))).stderr.includes(`did you mean ${suggestion}?`), line);
  for (const args of [[], ['lerobot'], ['lerobot', 'split']]) await expectExit(2, args);
});

test('bash completes commands and flags', () => {
  const bin = dirname(writeScript(join(newFolder(), 'shardmill'), `exec "${process.execPath}" "${MAIN}" "$@"`));
  const script =
    'source <(shardmill completion); COMP_WORDS=(shardmill "$@"); COMP_CWORD=$#; $(complete -p shardmill | sed "s/.*-F \\([^ ]*\\).*/\\1/"); echo "${COMPREPLY[@]}"';
  const complete = (...words) =>
    execFileSync('bash', ['--norc', '-c', script, 'bash', ...words], {
      env: { PATH: `${bin}:${process.env.PATH}`, SHELL: '/bin/bash' },
      encoding: 'utf8',
    }).trim();
  assert.deepEqual(
    [complete('fr'), complete('lerobot', 'to'), complete('frames', 'v', '--short')],
    ['frames', 'to-video', '--short-side'],
  );
});

test('help names numbers and sizes, and keeps the cluster flags for --help-all', async () => {
  const short = (await succeed(['cat', '--help'])).stdout;
  const all = (await succeed(['cat', '--help-all'])).stdout;
  for (const line of [
    /--max-count .*\[number\]$/m,
    /--max-size .*\[size\]$/m,
    /--where .*\[string\]$/m,
    /^Cluster: .*\n(\n|$(?![^]))/m,
  ])
    assert.match(short, line);
  assert.deepEqual([short.includes('--qos'), all.includes('--qos')], [false, true]);
});

test('a count agrees with its noun', () =>
  assert.deepEqual(
    [countOf(1, 'shards'), countOf(1, 'entries'), countOf(1, 'files checked'), countOf(1200, 'shards')],
    ['1 shard', '1 entry', '1 file checked', '1,200 shards'],
  ));

test('the last spelling of a switch counts, and no empty value or placeholder passes', async () => {
  const cwd = newFolder();
  writeFileSync(join(cwd, 'a.txt'), 'a');
  for (const [flags, dryRun] of [
    ['--dry-run=0 --dry-run', true],
    ['--dry-run=1 --no-dry-run', false],
  ]) {
    const { json } = await succeed(['pack', cwd, '-o', `${cwd}.tar`, '--json=1', ...flags.split(' ')]);
    assert.equal(json.dryRun, dryRun, flags);
  }
  for (const [args, cause] of [
    [['cat', '-c', '', '-c', '1'], /--count has an empty value/],
    [['index', '-o', 'ix-{name}'], /nothing fills \{name\}/],
    [['preview', '-o', 'p-%d.png'], /nothing fills %d/],
  ])
    assert.match((await expectExit(2, [...args, `${cwd}.tar`], { cwd })).stderr, cause);
});
