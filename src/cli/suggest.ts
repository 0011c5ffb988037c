// "Did you mean", for flags and commands.
import { nearest } from '../options/nearest.js';
import { flagOf } from '../options/table.js';

export function suggestCommand(word: string, commands: readonly string[]): string {
  const best = nearest(word, commands);
  return `there is no command "${word}"; ${best ? `did you mean "${best}"?` : 'see "shardmill --help"'}`;
}

/** Words for each long flag in `args` that is not one of `known`. */
export function explainUnknownFlags(args: readonly string[], known: readonly string[]): string[] {
  const isKnown = (name: string): boolean => known.includes(flagOf(name.replace(/^no-/, '')));
  return args
    .flatMap((arg) => /^--([^=]{2,})/.exec(arg)?.[1] ?? [])
    .filter((name) => !isKnown(name))
    .map((name) => {
      const negation = name.startsWith('no-') ? 'no-' : '';
      const best = nearest(
        name.slice(negation.length),
        known.filter((flag) => flag.length > 1),
      );
      return `there is no flag --${name}${best ? `; did you mean --${negation}${best}?` : ''}`;
    });
}
