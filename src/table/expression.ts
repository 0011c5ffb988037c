// Users' JavaScript expressions, as in --where. Data reaches them only as values.
import { Console } from 'node:console';
import { compileFunction } from 'node:vm';
import { describeError, RefusedError } from '../io/errors.js';

/** What an expression prints must not get into the data on stdout, nor may its host program's own printing change. */
const PRINTERS: Record<string, () => unknown> = {
  console: () => new Console(process.stderr),
  process: () => Object.create(process, { stdout: { value: process.stderr } }) as unknown,
  globalThis: () =>
    Object.create(globalThis, {
      console: { value: PRINTERS.console() },
      process: { value: PRINTERS.process() },
    }) as unknown,
  global: () => PRINTERS.globalThis(),
};

const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/g;
/** Quoted text, a template, or a regular expression, which is a slash where no value ends before it. */
const LITERAL = new RegExp(
  String.raw`${QUOTED.source}|\`(?:[^\`\\]|\\.)*\`|(?<![\w$)\]'"\`]\s*)/(?:\[(?:[^\]\\]|\\.)*\]|[^/\\]|\\.)+/\w*`,
  'gs',
);
/** A name that is no property and no key of an object. */
const VARIABLE = /(?<![\w$]|(?<!\.\.)\.\s*)(?!(?<=[{,]\s*)[\w$]+\s*:)[A-Za-z_$][\w$]*/g;
const PARAMETERS = /\bfunction\b[^)]*\)|(?:\([^()]*\)|[\w$]+)\s*=>/g;
const KEYWORDS = 'true false null typeof in instanceof new void function return if else'.split(' ');

/** Gives those of the `variables` that the text names, and the function that takes their values. */
export function compileFormula(
  flag: string,
  text: string,
  variables: readonly string[],
  example: string,
): { names: string[]; evaluate: (...values: unknown[]) => unknown } {
  const code = text.replace(QUOTED, "''");
  const names = variables.filter((name) =>
    new RegExp(`(?<![\\w$]|[^.]\\.)${name}\\b`).test(text.includes('/') ? text : code),
  );
  const refuse = (why: string): never => {
    throw new RefusedError(`${flag} is no JavaScript expression: ${why}. Write ==, &&, || and !, as in '${example}'`);
  };
  if (/(?<![=!<>])=(?![=>])/.test(code.replace(/\/.*\//, ''))) refuse('it assigns with =');
  try {
    const printers = Object.keys(PRINTERS).filter((name) => text.includes(name));
    const compiled = compileFunction(`'use strict'; return (${text}\n);`, [...printers, ...names]);
    return { names, evaluate: compiled.bind(undefined, ...printers.map((name) => PRINTERS[name]())) as never };
  } catch (error) {
    return refuse(describeError(error));
  }
}

/** A function or a promise would pass for true. */
export function asVerdict(value: unknown): boolean {
  if (typeof value === 'function' || value instanceof Promise)
    throw new Error('--where gave a function or a promise, not true or false');
  return Boolean(value);
}

/** The names in the text that are neither among the `columns` nor JavaScript's own. */
export function freeNames(text: string, columns: readonly string[]): string[] {
  const code = text.replace(LITERAL, (literal) =>
    literal.startsWith('`') ? `(${literal.match(/(?<=\$\{)[^}'"]*/g)?.join() ?? 0})` : '(0)',
  );
  const parameters =
    code
      .match(PARAMETERS)
      ?.join()
      .match(/[\w$]+/g) ?? [];
  const known = new Set([...columns, ...parameters, ...KEYWORDS]);
  return [...new Set(code.match(VARIABLE))].filter((name) => !known.has(name) && !(name in globalThis));
}

/** --where for the rows of a table. It refuses a name that is no column. */
export function compileRowFilter(text: string, columns: readonly string[]): (row: Record<string, unknown>) => boolean {
  const usable = columns.filter((name) => /^[A-Za-z_]\w*$/.test(name));
  const { names, evaluate } = compileFormula('--where', text, usable, 'duration > 2 && width >= 640');
  const unknown = freeNames(text, usable).at(0);
  if (unknown !== undefined)
    throw new RefusedError(
      `--where names ${unknown}, which is no column; put text in quotes. The columns are ${usable.join(', ')}`,
    );
  return (row) => asVerdict(evaluate(...names.map((name) => row[name])));
}
