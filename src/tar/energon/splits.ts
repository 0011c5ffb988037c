// Which split each shard is in, and Megatron-Energon's `split.yaml`, which users edit too.
import { basename } from 'node:path';
import { listSome, RefusedError } from '../../io/errors.js';
import { parseJson } from '../../io/fs/files.js';
import { groupBy } from '../../io/lists.js';
import { below } from '../../io/locations/index.js';
import { expandBraces } from '../../io/names.js';
import { shortHash } from '../../job/store/folder.js';
import { quote } from '../inspect/card-text.js';
import { SPLIT_WORDS } from '../inspect/card.js';
import { readSidecarText } from '../inspect/index-files.js';
import type { InspectionSettings } from '../inspect/inspector.js';
import { SPLITS } from './files.js';

type Rule = InspectionSettings['splits'];

/** Energon asks for `val`. */
const SPLIT_OF_WORD = new Map<string, string>(
  Object.entries(SPLIT_WORDS).flatMap(([split, words]) =>
    words.split('|').map((word) => [word, split === 'validation' ? 'val' : split] as const),
  ),
);
const wordsIn = (name: string): string[] =>
  [...new Set(name.toLowerCase().split(/[-._ \d/]/))].filter((word) => SPLIT_OF_WORD.has(word));
export const topFolderOf = (name: string): string => name.slice(0, Math.max(0, name.indexOf('/')));

function refuseAmbiguous(why: string): never {
  throw new RefusedError(
    `the splits are not clear: ${why}. Pass --splits folders to make each top folder a split, or --splits none to put all in train`,
  );
}

/** `names` are paths from `root`. */
function findSplits(root: string, names: readonly string[], rule: Rule): Map<string, string[]> {
  if (rule === 'none') return groupBy(names, () => 'train');
  if (rule === 'folders') {
    const loose = names.find((name) => !topFolderOf(name));
    if (loose)
      throw new RefusedError(`${loose} is in no folder below ${root}; move it into one, or pass --splits none`);
    return groupBy(names, topFolderOf);
  }
  const plain = names.find((name) => wordsIn(name).length === 0);
  const telling = names.find((name) => wordsIn(name).length > 0);
  if (!telling) {
    const other = names.find((name) => topFolderOf(name) !== topFolderOf(names[0]));
    if (other) refuseAmbiguous(`${names[0]} and ${other} are in folders that name no split`);
    return groupBy(names, () => SPLIT_OF_WORD.get(basename(root).toLowerCase()) ?? 'train');
  }
  if (plain) refuseAmbiguous(`${telling} names a split, and ${plain} names none`);
  const splits = groupBy(names, (name) => {
    const [split, second] = new Set(wordsIn(name).map((word) => SPLIT_OF_WORD.get(word)!));
    return second ? refuseAmbiguous(`${name} names both ${split} and ${second}`) : split;
  });
  for (const [split, own] of splits) {
    const other = own.find((name) => wordsIn(name)[0] !== wordsIn(own[0])[0]);
    if (other) refuseAmbiguous(`${own[0]} and ${other} would both be in ${split}`);
  }
  return splits;
}

/** Energon expands braces in these names. */
const quoted = (name: string): string => quote(name.replace(/[\\{}]/g, '\\$&'));
/** The hash tells whether the lists have been edited. */
const signed = (lists: string): string => `split_parts: # shardmill 1 ${shortHash(lists)}\n${lists}`;
const PARTS = /^split_parts:.*\n?((?:(?:[ \t#].*)?\n)*[ \t].*\n?)?/m;
const SCALARS =
  /(?<!\S)#.*|"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|(?<=- )[^\s"'].*\.tar(?=\s|$)|(?:\{[^}\s]*\}|[^\s,[\]"'])+/g;

export async function shardsNamedIn(yaml: string): Promise<Set<string>> {
  const patterns = (yaml.match(SCALARS) ?? [])
    .filter((word) => !word.startsWith('#'))
    .map((word) =>
      word.startsWith("'") ? word.slice(1, -1).replaceAll("''", "'") : (parseJson<unknown>(word) ?? word),
    )
    .filter((word): word is string => typeof word === 'string' && /\.tar$/i.test(word));
  return new Set((await Promise.all(patterns.map(expandBraces))).flat());
}

async function readSplits(root: string): Promise<{ path: string; text: string }> {
  // Energon falls back on the second file, so a new split.yaml would hide it.
  for (const path of [SPLITS, '.nv-meta/split.json'].map((name) => below(root, name))) {
    const text = await readSidecarText(path);
    if (text !== undefined) return { path, text: text.replace(/\r\n?/g, '\n') };
  }
  return { path: below(root, SPLITS), text: 'exclude: []\n' };
}

export const hasSplits = async (root: string): Promise<boolean> =>
  (await readSplits(root)).text.includes('split_parts');

/** The new text of `split.yaml`, with the exclusions that it has. Undefined if the splits are the user's, and still fit. */
export async function planSplits(root: string, names: readonly string[], rule: Rule): Promise<string | undefined> {
  const { path, text } = await readSplits(root);
  const [parts, lists = ''] = PARTS.exec(text) ?? [];
  const rest = text.replace(PARTS, '');
  if (parts ? parts === signed(lists) : !text.includes('split_parts')) {
    const lines = [...findSplits(root, names, rule)].flatMap(([split, own]) => [
      `  ${quote(split)}:\n`,
      ...own.map((name) => `    - ${quoted(name)}\n`),
    ]);
    const own = signed(lines.join(''));
    return parts ? text.replace(PARTS, () => own) : `${text.trimEnd()}\n${own}`;
  }
  const [listed, excluded] = await Promise.all([parts ?? text, parts ? rest : ''].map(shardsNamedIn));
  const present = new Set(names);
  const misfits = [
    ...names.filter((name) => !listed.has(name) && !excluded.has(name)).map((name) => `${name} is in no split`),
    ...[...listed].filter((name) => !present.has(name) && !excluded.has(name)).map((name) => `${name} is not an input`),
  ];
  const advice = parts ? 'delete its split_parts entry' : 'move it away';
  if (misfits.length > 0)
    throw new RefusedError(
      `the splits in ${path} are yours, and do not fit the shards:${listSome(misfits)}\nEdit them, or ${advice} to have them written`,
    );
  if (rule) throw new RefusedError(`the splits in ${path} are yours; leave out --splits, or ${advice}`);
  return undefined;
}
