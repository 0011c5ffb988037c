// yargs' help, with the kind of each value, and with the cluster flags on one line.
import { valueKindOf } from './flags.js';

const HELP_FLAGS = ['--help', '-h', '--help-all'];
const FLAG_ENTRY = /^( +(?:-\w, )?--([\w-]+)(?:, --[\w-]+)* +)(\S.*(?:\n {8,}.*)*)/gm;

/** Undefined unless the command line asks for help. What follows `--` is another program's. */
export function findHelpRequest(args: readonly string[]): { args: string[]; showsAll: boolean } | undefined {
  const ours = args.slice(0, args.includes('--') ? args.indexOf('--') : undefined);
  if (ours[0] === '--get-yargs-completions' || !ours.some((arg) => HELP_FLAGS.includes(arg))) return undefined;
  return { args: ours.filter((arg) => !arg.startsWith('-')), showsAll: ours.includes('--help-all') };
}

/** Values are declared as text, so that we read them and not yargs. */
export function rewriteHelp(help: string, showsAll: boolean): string {
  const typed = help.replace(FLAG_ENTRY, (entry, names: string, name: string, text: string) => {
    const kind = valueKindOf(name, text);
    return kind ? names + text.replace('[string]', `[${kind}]`.padStart('[string]'.length)) : entry;
  });
  return showsAll
    ? typed
    : typed.replace(/^Cluster.*:\n(?:.+\n)+/m, 'Cluster: --partition, --time-limit, --wait and more; see --help-all\n');
}
