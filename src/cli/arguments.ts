// The command line as the user typed it, and the few words that yargs would misread.

const HELP_FLAGS = ['--help', '-h', '--help-all'];

const typed = process.argv.slice(2);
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

export const WANTS_HELP = typed[0] !== '--get-yargs-completions' && OWN_WORDS.some((word) => HELP_FLAGS.includes(word));

/** What yargs gets. For help, that is the command's words alone. */
export const WORDS = WANTS_HELP
  ? OWN_WORDS.filter((word) => !word.startsWith('-'))
  : [...OWN_WORDS, ...typed.slice(end)];
