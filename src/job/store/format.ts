// The version of the job folder's format, and who may read its files.
import { describeError, errorCode, RefusedError } from '../../io/errors.js';

export const FORMAT_VERSION = 2;

/** Whether JSON holds a command, a URL or variables. Tasks need those in full, so such a file is made private. */
export const mayHoldSecrets = (json: string | Buffer): boolean =>
  ['"pipe:', '::pipe:', '://', '"env":{"', '"command":[', '"command": ['].some((sign) => json.includes(sign));

export const modeFor = (json: string): number => (mayHoldSecrets(json) ? 0o600 : 0o666);

/** For a file that holds a manifest's lines or a command's arguments. The umask may still let the user's group read it. */
export const PRIVATE_MODE = 0o660;

export function unreadablePlan(folder: string, error: unknown): RefusedError {
  if (errorCode(error) === 'EACCES')
    return new RefusedError(
      `you may not read the plan in ${folder}: ${describeError(error)}. A plan that holds commands, URLs or variables ` +
        'is private to the user who made it; ask them to share it, or use a --logs-dir of your own',
    );
  const isDamaged = errorCode(error) === undefined || errorCode(error) === 'ENOENT';
  return new RefusedError(
    isDamaged
      ? `the plan in ${folder} is damaged (${describeError(error)}); remove that folder and run the command again`
      : `cannot read the plan in ${folder}: ${describeError(error)}`,
  );
}
