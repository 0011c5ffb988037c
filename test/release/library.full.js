// A program that was written against a release's library must still compile and load.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from '../../scripts/system.js';
import { newFolder } from '../helpers/run.js';
import { main, testLastRelease } from './versions.js';

/** Assignment overlooks an optional field that is gone. `Lost` gives the paths of such fields, at any depth. */
const LOST_FIELDS = `
type Stream = import('node:stream').Readable | import('node:stream').Writable;
type Opaque = Stream | string | number | boolean | Uint8Array | AbortSignal | Date | null | undefined | void;
type Keys<T> = T extends unknown ? keyof T : never;
type Field<T, K> = T extends unknown ? (K extends keyof T ? T[K] : never) : never;
type Element<T> = T extends AsyncIterable<infer E> | Iterable<infer E> | Promise<infer E> ? E : never;
type Call = (...args: any) => any;
type Lost<Old, New, Path extends string, Depth extends 0[] = []> =
  Depth['length'] extends 10 ? never
  : unknown extends Old ? never
  : Old extends Opaque ? never
  : Old extends Call
    ? | Lost<Parameters<Old>[0], Parameters<Extract<New, Call>>[0], \`\${Path}(first)\`, [...Depth, 0]>
      | Lost<Parameters<Old>[1], Parameters<Extract<New, Call>>[1], \`\${Path}(second)\`, [...Depth, 0]>
      | Lost<ReturnType<Old>, ReturnType<Extract<New, Call>>, \`\${Path}()\`, [...Depth, 0]>
  : Old extends AsyncIterable<unknown> | Iterable<unknown> | Promise<unknown>
    ? Lost<Element<Old>, Element<New>, \`\${Path}[]\`, [...Depth, 0]>
  : { [K in keyof Old & string]-?: K extends Keys<New>
        ? Lost<Old[K], Field<New, K>, \`\${Path}.\${K}\`, [...Depth, 0]>
        : \`\${Path}.\${K}\` }[keyof Old & string];
type LessKinds<T> = T extends (options: infer O) => Promise<infer R> ? (options: O) => Promise<LessKinds<R>>
  : { [K in keyof T]: K extends 'kind' ? Exclude<T[K], 'clips' | 'table'> : T[K] };
declare function some<T>(): T;
`;

/** Callers make these, and get all other types from us. They do both with a sample. */
const isMadeByCaller = (name) => /Options$|^Control$|^Sample$/.test(name);
const isReadByCaller = (name) => !isMadeByCaller(name) || name === 'Sample';

const load = (version) => import(pathToFileURL(version.library));

function exportedNames(version) {
  const lists = [...readFileSync(version.types, 'utf8').matchAll(/^export (?:type )?\{([^}]*)\}/gm)];
  return lists.flatMap(([, list]) => list.match(/\w+(?=\s*(,|$))/g));
}

function checksOf(name, isValue) {
  const [old, now] = ['Old', 'New'].map((side) => `${isValue ? 'typeof ' : ''}${side}.${name}`);
  // The one break of types that the changelog lists.
  const read = /^(verify|preview)(Report)?$/i.test(name) ? `LessKinds<${now}>` : now;
  return [
    ...(isValue || isReadByCaller(name) ? [`some<${read}>() satisfies ${old};`] : []),
    ...(!isValue && isMadeByCaller(name) ? [`some<${old}>() satisfies ${now};`] : []),
    `some<Lost<${old}, ${now}, '${name}'>>() satisfies never;`,
  ];
}

testLastRelease('every exported value is still there', async (release) => {
  const [old, now] = [await load(release), await load(main)];
  for (const name of Object.keys(old)) assert.equal(typeof now[name], typeof old[name], name);
});

testLastRelease('old options fit the new types, and new reports fit the old ones', async (release) => {
  const values = Object.keys(await load(release));
  const names = exportedNames(release);
  assert.ok(values.every((name) => names.includes(name)) && names.length > values.length, 'the index was misread');
  // By path: tsc takes two packages with one name and version for the same.
  const from = ({ types }) => JSON.stringify(types.replace(/\.d\.ts$/, '.js'));
  const program = [
    `import type * as Old from ${from(release)};`,
    `import type * as New from ${from(main)};`,
    LOST_FIELDS,
    ...names.flatMap((name) => checksOf(name, values.includes(name))),
  ];
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: 'NodeNext',
    target: 'ES2023',
    types: ['node'],
    typeRoots: [join(root, 'node_modules/@types')],
  };
  const cwd = newFolder();
  writeFileSync(join(cwd, 'program.mts'), program.join('\n'));
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const { status, stdout, stderr } = spawnSync(join(root, 'node_modules/.bin/tsc'), [], { cwd, encoding: 'utf8' });
  assert.equal(status, 0, stdout + stderr);
});
