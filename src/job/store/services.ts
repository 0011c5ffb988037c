// The variables that chose a job's S3 service and Hub. With other values, the same names lead somewhere else.
import { RefusedError } from '../../io/errors.js';
import { quoteForShell } from '../../io/process/command.js';
import { withoutSecret } from '../slurm/environment.js';
import type { Item, JobSpec } from '../types.js';

/** The variables of one choice stand in for each other. */
const CHOICES = [
  { scheme: /s3:\/\//i, names: ['AWS_ENDPOINT_URL_S3', 'AWS_ENDPOINT_URL'] },
  { scheme: /s3:\/\//i, names: ['AWS_PROFILE', 'AWS_DEFAULT_PROFILE'], givesKeys: true },
  { scheme: /s3:\/\//i, names: ['AWS_CONFIG_FILE'], givesKeys: true },
  { scheme: /hf:\/\//i, names: ['HF_ENDPOINT'] },
];

export type Services = Record<string, string>;

/** Those that are set, for the services that the job names. */
export function servicesOf({ inputs, output }: Pick<JobSpec, 'inputs' | 'output'>, phases: () => Item[][]): Services {
  const set = CHOICES.filter(({ names }) => names.some((name) => process.env[name]));
  if (set.length === 0) return {};
  const given = JSON.stringify([inputs, output]);
  let items: Item[][] | undefined;
  const used = set.filter(
    ({ scheme }) =>
      scheme.test(given) || (items ??= phases()).some((phase) => phase.some(({ source }) => scheme.test(source))),
  );
  const names = used.flatMap((choice) => choice.names).filter((name) => process.env[name]);
  return Object.fromEntries(names.map((name) => [name, withoutSecret(name, process.env[name]!)]));
}

/** Refuses unless the variables choose what they chose for the job. A job of an earlier release has no record of them. */
export function refuseOtherServices(earlier: Services | undefined, current: Services): void {
  if (!earlier) return;
  const chosen = (set: Services, names: string[]): string | undefined =>
    names
      .map((name) => set[name])
      .find(Boolean)
      ?.replace(/\/+$/, '');
  // Beside an endpoint, a profile gives only the keys, and those may change.
  const hasEndpoint = chosen(current, CHOICES[0].names) !== undefined;
  const changed = CHOICES.filter(({ names, givesKeys }) => {
    const value = chosen(current, names);
    return value !== chosen(earlier, names) && !(givesKeys && hasEndpoint && value !== undefined);
  }).flatMap(({ names }) => names.filter((name) => earlier[name] !== current[name]));
  if (changed.length === 0) return;
  const commands = changed.map((name) =>
    earlier[name] ? `export ${name}=${quoteForShell(earlier[name])}` : `unset ${name}`,
  );
  throw new RefusedError(
    `the job ran with other variables than are set now, so it might go to another service; run "${commands.join('; ')}" first, or repeat the original command to go on with these`,
  );
}
