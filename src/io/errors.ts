import { isAbsolute, relative, resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';

/** The request was turned down before any work was done. The command line exits with 2. */
export class RefusedError extends Error {
  override readonly name = 'RefusedError';

  constructor(message = '', options?: ErrorOptions) {
    super(withoutRepeatedPath(message), options);
  }
}

/** The system's error code, such as `ENOENT`, if the error has one. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** One line for a person. System errors are put in words, with the path that they concern. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const { errno, path, syscall } = error as NodeJS.ErrnoException;
  const words = errno === undefined || !syscall ? undefined : getSystemErrorMap().get(errno)?.[1];
  if (words === undefined) return withoutRepeatedPath(error.message);
  return `${words} (${[syscall, path].filter(Boolean).join(' ')})`;
}

/** Drops the call and path that `describeError` has added, where the line has already named that file. */
export function withoutRepeatedPath(message: string): string {
  return message.replace(/ \((?:open|l?stat|scandir|access|realpath) (.+)\)$/gm, (call, path: string, at: number) => {
    const before = ` ${message.slice(message.lastIndexOf('\n', at) + 1, at)}`;
    const other = attempt(() => (isAbsolute(path) ? relative('', path) : resolve(path))) ?? path;
    const isNamed = (name: string): boolean => before.includes(` ${name}: `) || before.includes(` ${name} · `);
    return [path, other, `./${other}`].some(isNamed) ? '' : call;
  });
}

/** Runs `action`, and gives undefined if what it needs does not exist. */
export function ifExists<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    return ignoreMissing(error);
  }
}

/** Runs `action`, and gives undefined if it fails in any way. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** For `catch`: swallows "no such file" and nothing else. */
export function ignoreMissing(error: unknown): undefined {
  if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
  throw error;
}

/** The first few lines of a list, indented, for a message that may concern thousands of things. */
export function listSome(lines: readonly string[], limit = 10): string {
  const rest = lines.length > limit ? [`and ${lines.length - limit} more`] : [];
  return [...lines.slice(0, limit), ...rest].map((line) => `\n  ${withoutRepeatedPath(line)}`).join('');
}
