import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, constants, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Events } from '../../dist/src/cli/events.js';
import { expectExit, newFolder } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

const parse = (lines) => lines.trimEnd().split('\n').map(JSON.parse);
const eventsIn = (folder) => parse(readFileSync(join(folder, 'events'), 'utf8'));
const inShell = (cwd, redirection) => ({ cwd, prefix: ['bash', '-c', `exec "$@" ${redirection}`, 'bash'] });

function withSamples() {
  const folder = newFolder();
  mkdirSync(join(folder, 'in'));
  for (const key of 'abc') writeFileSync(join(folder, 'in', `${key}.txt`), key);
  return folder;
}

/** Events into a pipe that nobody reads yet, and the pipe's other end. */
function intoPipe() {
  const path = join(newFolder(), 'pipe');
  execFileSync('mkfifo', [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  return { reader, events: new Events(openSync(path, 'w')) };
}

const OUTCOME = { event: 'report', report: { ok: true, rows: 'é'.repeat(200_000) }, message: '' };

test('the last event has the report of --json, and the job knows nothing of the flag', async () => {
  const folder = withSamples();
  const args = ['pack', 'in', '-o', 'out/%03d.tar', '--max-count=2', '--json', '--events', '47'];
  const { stdout } = await expectExit(0, args, inShell(folder, '47>events'));
  const { event, report, message } = eventsIn(folder).at(-1);
  assert.deepEqual([event, report], ['report', JSON.parse(stdout)]);
  assert.match(message, /3 samples in 2 shards/);
  assert.throws(() => execFileSync('grep', ['-rw', 'events', report.jobDir], { cwd: folder }), { status: 1 });
});

test('a usage error is an event, and under --quiet nothing else', async () => {
  const folder = newFolder();
  const { stderr } = await expectExit(2, ['pakc', '-q', '--events=3'], inShell(folder, '3>events'));
  const [{ event, message }] = eventsIn(folder);
  assert.deepEqual([event, stderr], ['error', '']);
  assert.match(message, /did you mean "pack"/);
});

longTest("a descriptor that is closed, read-only or Node's own is refused", async () => {
  const folder = withSamples();
  for (const [fd, redirection] of [[1], ['x'], [3], [4], [5], [7], [99], [3, '3<in/a.txt']]) {
    const args = ['pack', 'in', '-o', 'out.tar', '-q', `--events=${fd}`];
    assert.match((await expectExit(2, args, inShell(folder, redirection ?? ''))).stderr, /--events/);
  }
});

longTest('the report of a run whose events cannot be written goes to stderr', async () => {
  const args = ['pack', 'in', '-o', 'out.tar', '-q', '--events=3'];
  const { stderr } = await expectExit(0, args, inShell(withSamples(), '3>/dev/full'));
  assert.equal(parse(stderr.replace(/.*\n/, ''))[0].report.samples, 3);
});

test('a slow reader gets the first and last counts, the number of notices that it missed, and the report', async () => {
  const { events, reader } = intoPipe();
  for (let done = 1; done <= 6000; done++) {
    events.update({ unit: 'videos', done, failed: 0 });
    events.notice('x'.repeat(1000));
  }
  const ending = events.end(OUTCOME, 600_000).then(() => events.stream.destroy());
  const all = parse(await text(new Socket({ fd: reader, writable: false })));
  await ending;
  const of = (kind) => all.filter(({ event }) => event === kind);
  assert.deepEqual(
    of('progress').map(({ done }) => done),
    [1, 6000],
  );
  const missed = Number(/^\(([\d,]+) lines left out/.exec(of('notice').at(-1).message)[1].replace(',', ''));
  assert.equal(of('notice').length - 1 + missed, 6000);
  assert.deepEqual(all.at(-1), OUTCOME);
});

for (const state of ['stalled', 'gone'])
  test(`if the reader is ${state}, the report goes to stderr`, async (context) => {
    const { events, reader } = intoPipe();
    if (state === 'gone') closeSync(reader);
    else context.after(() => closeSync(reader));
    const { mock } = context.mock.method(process.stderr, 'write', () => true);
    events.notice('lost');
    await events.end(OUTCOME, state === 'gone' ? 600_000 : 20);
    assert.deepEqual(parse(mock.calls[0].arguments[0].replace(/.*\n/, '')), [OUTCOME]);
  });
