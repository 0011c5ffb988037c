// What users call a job. A plan's own names for it are ours, and are not shown.
import type { Plan } from './types.js';

const COMMANDS: Record<string, string | undefined> = {
  'frame-shards': 'frames',
  'manifest-clips': 'clips',
  samples: 'writeSamples',
};

/** The command, or the library's function, that made the plan. */
export function commandName({ command, settings }: Plan): string {
  if (command === 'lerobot-merge' && (settings as { episodes?: unknown }).episodes !== undefined)
    return 'lerobot select';
  return COMMANDS[command] ?? command.replace(/^lerobot-/, 'lerobot ');
}
