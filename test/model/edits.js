// What a user does between two runs. An edit changes the project and says what it did, or gives nothing if it cannot.
import { execFileSync } from 'node:child_process';
import { readFileSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { shuffled } from '../../dist/src/tar/order/random.js';
import { hashTree, newFolder } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';
import { editText } from './clip-folder.js';
import { filesIn } from './outputs.js';

const MAX_SOURCES = 7;

/** The first letter is random, so that a new source sorts before, between or after the others. */
const newName = (project) => 'abcdefgh'[project.draw(8)] + project.count();
const newCaption = (project) => `c${100 + project.count()}`;
const newStamp = (project) => 1_700_000_000 + project.count();
const newRow = (project, name) => ({ name, start: project.draw(3), caption: newCaption(project) });
const insert = (project, list, value) => list.splice(project.draw(list.length + 1), 0, value);

export function addSource(project, name = newName(project)) {
  const { sources, rows } = project.state;
  if (sources.length === MAX_SOURCES) return undefined;
  insert(project, sources, {
    name,
    content: project.newContent(),
    caption: newCaption(project),
    stamp: newStamp(project),
  });
  for (let left = 1 + project.draw(2); left > 0; left--) insert(project, rows, newRow(project, name));
  return name;
}

/** A project keeps at least one source and one row. */
function removeSource(project, removesRows) {
  const { state } = project;
  const { name } = project.pick(state.sources);
  const others = state.rows.filter((row) => row.name !== name);
  if (others.length === 0) return undefined;
  state.sources = state.sources.filter((source) => source.name !== name);
  if (removesRows) state.rows = others;
  project.removed.push(name);
  return name;
}

const changeSource = (change) => (project) => {
  const source = project.pick(project.state.sources);
  Object.assign(source, change(project));
  return source.name;
};

function copyProject(project, flag) {
  const original = process.cwd();
  const copy = join(newFolder(), 'copy');
  execFileSync('cp', [flag, original, copy]);
  project.original = { folder: original, hashes: hashTree(original) };
  project.mayRedoAll = true;
  process.chdir(copy);
  return `cp ${flag}`;
}

export const EDITS = {
  add: (project) => addSource(project),
  remove: (project) => removeSource(project, true),
  'remove, but not its rows': (project) => removeSource(project, false),
  'bring back'(project) {
    const name = project.removed.find((gone) => !project.has(gone));
    return name && addSource(project, name) && `${name}, with other content`;
  },
  rename(project) {
    const source = project.pick(project.state.sources);
    const [from, to] = [source.name, newName(project)];
    for (const named of [source, ...project.state.rows]) if (named.name === from) named.name = to;
    project.removed.push(from);
    return `${from} to ${to}`;
  },
  'swap names'({ state, draw }) {
    const [a, b] = shuffled(state.sources, draw);
    if (!b) return undefined;
    [a.name, b.name] = [b.name, a.name];
    return `${a.name} and ${b.name}`;
  },
  touch: changeSource((project) => ({ stamp: newStamp(project) })),
  replace: changeSource((project) => ({ content: project.newContent(), stamp: newStamp(project) })),
  'edit a caption': changeSource((project) => ({ caption: newCaption(project), stamp: newStamp(project) })),
  'reorder entries'({ state, draw }) {
    state.sources = shuffled(state.sources, draw);
    return 'all';
  },
  'reorder rows'({ state, draw }) {
    state.rows = shuffled(state.rows, draw);
    return 'all';
  },
  'add a row'(project) {
    const row = newRow(project, project.pick(project.state.sources).name);
    insert(project, project.state.rows, row);
    return JSON.stringify(row);
  },
  'delete a row': ({ state: { rows }, draw }) =>
    rows.length > 1 && JSON.stringify(rows.splice(draw(rows.length), 1)[0]),
  'edit a row': (project) =>
    JSON.stringify(Object.assign(project.pick(project.state.rows), { caption: newCaption(project) })),
  'change a flag': ({ state, scenario }) => !scenario.hasNoFlag && `to ${(state.flag = 1 - state.flag)}`,
  "add a user's file": (project) =>
    project.addOwnFile(`out/${project.pick(['', 'notes/', 'meta/'])}notes-${project.count()}.md`, 'mine'),
  'label a frame'(project) {
    const frame = project.pick(filesIn('out', /\.jpg$/));
    return frame && project.addOwnFile(join(dirname(frame), project.pick(['00000.json', 'masks/00000.png'])), 'mine');
  },
  async 'add a foreign shard'(project) {
    const last = filesIn('out', /\.tar$/).at(-1);
    if (!last) return undefined;
    const number = Number(/\d+/.exec(last)[0]) + project.pick([1, 50]);
    project.foreign = {
      path: `out/s-${String(number).padStart(6, '0')}.tar`,
      bytes: await tarOf([['theirs.txt', 'theirs']]),
    };
    return project.foreign.path;
  },
  'lose a result'(project) {
    const path = project.pick(filesIn('out', /\.(tar|jpg|txt|jsonl)$/));
    if (path) rmSync(path);
    project.mayRedoAll = project.hasLostResult = true;
    return path;
  },
  "edit a clip's text": editText,
  "lose a clip's file"(project) {
    // A user who deletes their own text has given it up.
    const path = project.pick(filesIn('out', /\.(mp4|txt|jsonl)$/));
    if (!path || project.notes.texts?.has(readFileSync(path, 'utf8'))) return undefined;
    rmSync(path);
    project.mayRedoAll = true;
    return path;
  },
  'move the project'(project) {
    const folder = join(newFolder(), 'moved');
    renameSync(process.cwd(), folder);
    process.chdir(folder);
    project.mayRedoAll = true;
    return 'mv';
  },
  'copy the project': (project) => copyProject(project, project.pick(['-a', '-R'])),
};

export const COMMON_EDITS = ['change a flag', "add a user's file", 'move the project', 'copy the project'];
/** These leave a project on which no run can succeed, so they are undone within their step. */
export const PASSING_EDITS = ['add a foreign shard', 'remove, but not its rows'];
