// "Did you mean", for flags and commands.
import { createRequire } from 'node:module';
import type * as Levenshtein from 'fastest-levenshtein';

function nearest(word: string, known: readonly string[]): string | undefined {
  const { closest, distance } = createRequire(import.meta.url)('fastest-levenshtein') as typeof Levenshtein;
  const best = closest(word, known);
  return distance(word, best) <= Math.max(2, word.length / 3)
    ? best
    : known.find((name) => word.length > 2 && name.startsWith(word));
}

export function suggestCommand(word: string, commands: readonly string[]): string {
  const best = nearest(word, commands);
  return `there is no command "${word}"; ${best ? `did you mean "${best}"?` : 'see "shardmill --help"'}`;
}

/** Words for each long flag in `args` that is not one of `known`. */
export function explainUnknownFlags(args: readonly string[], known: readonly string[]): string[] {
  const ours = args.includes('--') ? args.slice(0, args.indexOf('--')) : args;
  const isKnown = (name: string): boolean =>
    known.includes(name.replace(/^no-/, '').replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`));
  return ours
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
