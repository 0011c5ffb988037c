// GR00T's `annotation.*` features hold numbers of tasks, as `task_index` does.
import type { Dataset } from './dataset.js';
import type { Info } from './info.js';

export interface Annotations {
  keys: string[];
  /** The new number of each of the dataset's tasks. */
  taskNumbers: (number | undefined)[];
}

export const annotationKeys = ({ features }: Info): string[] =>
  Object.keys(features).filter((key) => key.startsWith('annotation.') && /^u?int/.test(features[key].dtype));

/** Undefined if none changes. `numberOf` gives the new numbers by text. */
export function renumberAnnotations({ info, tasks }: Dataset, numberOf: Map<string, number>): Annotations | undefined {
  const keys = annotationKeys(info);
  if (keys.length === 0 || tasks.every((task, number) => numberOf.get(task) === number)) return undefined;
  return { keys, taskNumbers: tasks.map((task) => numberOf.get(task)) };
}
