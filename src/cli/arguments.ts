// The command line as the user typed it, and the few words that yargs would misread.
import { closeSync, readFileSync } from 'node:fs';

const HELP_FLAGS = ['--help', '-h', '--help-all'];

/** For more words than the system lets a program start with: a lone `--arguments-fd=N` gives them, each ended by a NUL. */
function readWords(given: string[]): string[] {
  const fd = given.length === 1 ? /^--arguments-fd=(\d+)$/.exec(given[0])?.[1] : undefined;
  if (fd === undefined) return given;
  const words = readFileSync(Number(fd), 'utf8').split('\0');
  if (Number(fd) > 2) closeSync(Number(fd));
  if (words.pop() !== '') throw new Error(`the last word of ${given[0]} does not end with a NUL`);
  return words;
}

const typed = readWords(process.argv.slice(2));
const end = typed.includes('--') ? typed.indexOf('--') : typed.length;

/**
 * The words before `--`; the rest is another program's. `--slurm` alone must not take the input after it for its value,
 * and `--sbatch-arg` must take the option after it.
 */
export const OWN_WORDS = typed.slice(0, end).flatMap((word, i, words) => {
  if (words[i - 1] === '--sbatch-arg') return [];
  if (word === '--sbatch-arg') return [`${word}=${words[i + 1] ?? ''}`];
  return [word === '--slurm' && !/^(\d+|true|false)$/.test(words[i + 1] ?? '') ? '--slurm=1' : word];
});

const IS_COMPLETING = typed[0] === '--get-yargs-completions';

/** The words after `--`. They are kept from yargs, whose stack would overflow on a long list. */
export const OPERANDS = typed.slice(end + 1);

export const WANTS_HELP = !IS_COMPLETING && OWN_WORDS.some((word) => HELP_FLAGS.includes(word));

/** What yargs gets. For help, that is the command's words alone. */
export const WORDS = WANTS_HELP
  ? OWN_WORDS.filter((word) => !word.startsWith('-'))
  : [...OWN_WORDS, ...(IS_COMPLETING ? typed.slice(end) : [])];
