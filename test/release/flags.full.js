// Every command, flag and alias in a release's help is in main's too, and is used in the same way.
import assert from 'node:assert/strict';
import { main, testLastRelease } from './versions.js';

/** A flag's line, and the more deeply indented lines that continue it. */
const FLAG = /^ {2}(?: {4})?(--?\w[\w-]*(?:, --?\w[\w-]*)*)(.*(?:\n {8,}.*)*)/gm;

async function readHelp(version, command) {
  const { stdout } = await version.expectExit(0, [...command, '--help', '--help-all']);
  const listed = /^Commands:\n((?:.+\n)+)/m.exec(stdout)?.[1] ?? '';
  return {
    commands: [...listed.matchAll(/^ {2}shardmill ((?:[a-z][\w-]* )+)/gm)].map(([, words]) => words.trim()),
    flags: [...stdout.matchAll(FLAG)].map(([, names, text]) => ({
      names: names.split(', '),
      isSwitch: text.includes('[boolean]'),
      isRepeated: text.includes('[array]'),
      isRequired: text.includes('[required]'),
    })),
  };
}

function changesTo(flag, flags) {
  const now = flags.find(({ names }) => flag.names.every((name) => names.includes(name)));
  if (!now) return ['is gone, or has lost a name'];
  return [
    ...(now.isSwitch === flag.isSwitch ? [] : [now.isSwitch ? 'takes no value now' : 'takes a value now']),
    ...(flag.isRepeated && !now.isRepeated ? ['can no longer be repeated'] : []),
    ...(now.isRequired && !flag.isRequired ? ['is required now'] : []),
  ];
}

/** What main has broken in a command, and in those below it. */
async function findBreaks(release, command) {
  const [old, now] = await Promise.all([readHelp(release, command), readHelp(main, command)]);
  assert.ok(old.flags.length > 0 && old.commands.length + command.length > 0, `the help of "${command}" was misread`);
  const added = now.flags.filter(({ names }) => !old.flags.some((flag) => names.includes(flag.names[0])));
  const breaks = [
    ...old.flags.flatMap((flag) => changesTo(flag, now.flags).map((change) => `${flag.names.join(', ')} ${change}`)),
    ...added.filter(({ isRequired }) => isRequired).map(({ names }) => `${names.join(', ')} is new, and required`),
  ].map((text) => [...command, text].join(' '));
  for (const name of old.commands.filter((name) => name !== 'completion'))
    breaks.push(...(now.commands.includes(name) ? await findBreaks(release, name.split(' ')) : [`${name} is gone`]));
  return breaks;
}

testLastRelease('every command keeps its flags and their aliases', async (release) => {
  assert.deepEqual(await findBreaks(release, []), []);
});

testLastRelease('the completion script is still printed', async (release) => {
  for (const version of [release, main]) assert.match((await version.expectExit(0, 'completion')).stdout, /shardmill/);
});
