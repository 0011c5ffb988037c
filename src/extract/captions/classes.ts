// Gives labels that are names their numbers: those of --classes, or else those that the job has already.
import { resolve } from 'node:path';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { addClasses, missingFrom, readClassFile, sortClasses } from './class-file.js';

/** The classes of an earlier plan. It has only `numbers` if it was made before plans held the list. */
export type EarlierClasses = { list: string[] } | { numbers: Map<string, number> };

export interface Classes {
  /** By number. */
  names: string[];
  /** What the plan holds. It ends with the job's last class, so that it stays as it is while other runs add theirs. */
  stored: string[];
}

export interface Numbering extends Control {
  /** The value of --classes, and where it counts from. */
  classes?: string;
  cwd?: string;
  /** A folder's name is a name even if it is all digits. */
  labelFromFolder?: boolean;
  dryRun?: boolean;
  /** For `retry`, which does not make a lost file again, with other numbers. */
  isRetry?: boolean;
  earlier: () => EarlierClasses | undefined;
}

const isNumber = (label: string): boolean => /^-?\d+(\.0+)?$/.test(label);

const fileOf = ({ classes, cwd = '' }: Numbering): string | undefined =>
  classes === undefined ? undefined : resolve(cwd, classes);

/** Such a plan was numbered in sorted order, and shows only the classes that have videos. */
function listOf(earlier: EarlierClasses | undefined, wanted: ReadonlySet<string>): string[] {
  if (!earlier) return [];
  if ('list' in earlier) return earlier.list;
  const pairs = [...earlier.numbers];
  const lists = [sortClasses(wanted), sortClasses(earlier.numbers.keys())];
  return (pairs.length > 0 && lists.find((list) => pairs.every(([name, number]) => list[number] === name))) || [];
}

export async function numberNames(wanted: ReadonlySet<string>, numbering: Numbering): Promise<Classes> {
  const path = fileOf(numbering);
  const listed = path === undefined ? undefined : readClassFile(path)?.names;
  const earlier = numbering.earlier();
  const own = listOf(earlier, wanted);
  if (path === undefined || (!listed && numbering.isRetry)) {
    const known = new Set(own);
    const name = sortClasses(wanted).find((one) => !known.has(one));
    if (name === undefined) return { names: own, stored: own };
    const problem =
      own.length > 0 ? `this job has no number for the class "${name}"` : `labels such as "${name}" are names`;
    throw new RefusedError(
      `${problem}. Run clips with --classes FILE, and give every split the same file, so that their numbers agree. ` +
        'It is made if it is absent.',
    );
  }
  const missing = missingFrom(path, listed ?? [], wanted);
  const isWritten = missing.length > 0 && !numbering.dryRun;
  const names = isWritten ? await addClasses(path, wanted, numbering.signal) : [...(listed ?? []), ...missing];
  const before = new Set(earlier && 'numbers' in earlier ? earlier.numbers.keys() : own);
  return { names, stored: names.slice(0, names.findLastIndex((name) => wanted.has(name) || before.has(name)) + 1) };
}

/** For a column. Undefined if its labels are numbers, which stay as given. A number is a name only where the classes list it. */
export async function numberLabels(labels: ReadonlySet<string>, numbering: Numbering): Promise<Classes | undefined> {
  if (numbering.labelFromFolder) return numberNames(labels, numbering);
  const numbers = [...labels].filter(isNumber);
  const word = [...labels].find((label) => !isNumber(label));
  if (numbers.length === 0) return word === undefined ? undefined : numberNames(labels, numbering);
  const path = fileOf(numbering);
  if (word === undefined && path === undefined) return undefined;
  const listed = new Set((path && readClassFile(path)?.names) ?? listOf(numbering.earlier(), labels));
  const unlisted = numbers.find((label) => !listed.has(label));
  if (unlisted === undefined) return numberNames(labels, numbering);
  if (word === undefined) {
    const name = numbers.find((label) => listed.has(label));
    if (name === undefined) return undefined;
    throw new RefusedError(
      `the label ${name} is the name of a class, and ${unlisted} is not. If the labels are names, add ${unlisted} to ${path}; ` +
        'if they are numbers that stay as given, drop --classes.',
    );
  }
  throw new RefusedError(
    `the labels mix numbers, such as ${unlisted}, with names, such as "${word}". Mend the rows; ` +
      'or if those numbers are names too, write them into a file, one on each line, and pass it as --classes FILE.',
  );
}

export const numbersOf = (labelled: Iterable<{ label?: string; className?: string }>): EarlierClasses => {
  const numbers = new Map<string, number>();
  for (const { label, className } of labelled) if (className && label) numbers.set(className, Number(label));
  return { numbers };
};
