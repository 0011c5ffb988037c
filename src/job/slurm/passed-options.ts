// Reads the options of --sbatch-arg as sbatch will, which takes `-t5`, `-Ht5` and any unambiguous start of a long name.
import { RefusedError } from '../../io/errors.js';

/** The group is the option's value. `HOQsvW` are the short options that take none. */
const SPELLINGS = {
  array: /^(?:--ar(?:r|ra|ray)?(?:[=\s]|$)|-[HOQsvW]*a)\s*(.*)/,
  clusters: /^(?:--clusters?[=\s]|-[HOQsvW]*M)\s*(.*)/,
  partition: /^(?:--part(?:i|it|iti|itio|ition)?[=\s]|-[HOQsvW]*p)\s*(.*)/,
  time: /^(?:--time[=\s]|-[HOQsvW]*t)\s*(.*)/,
  timeMin: /^--time-(?:m|mi|min)?[=\s]\s*(.*)/,
};

/** The value of an option among the arguments. As in sbatch, the last counts. */
export function passedValue(args: readonly string[] | undefined, name: keyof typeof SPELLINGS): string | undefined {
  return args?.flatMap((arg) => SPELLINGS[name].exec(arg)?.[1] ?? []).at(-1);
}

export function refuseOwnArray(args: readonly string[] | undefined): void {
  const arg = args?.find((one) => SPELLINGS.array.test(one));
  if (arg !== undefined)
    throw new RefusedError(
      `--sbatch-arg cannot set the array (${arg}), since each index stands for a task; use --tasks and --max-parallel`,
    );
}
