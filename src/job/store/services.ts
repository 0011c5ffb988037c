// The variables that chose a job's S3 service and Hub. Without them, the same names lead somewhere else.
import { RefusedError } from '../../io/errors.js';
import { quoteForShell } from '../../io/process/command.js';
import { withoutSecret } from '../slurm/environment.js';
import type { JobSpec, KindTypes } from '../types.js';

/** The variables of one choice stand in for each other. */
const CHOICES = [
  { scheme: /s3:\/\//i, names: ['AWS_ENDPOINT_URL_S3', 'AWS_ENDPOINT_URL'] },
  { scheme: /s3:\/\//i, names: ['AWS_PROFILE', 'AWS_DEFAULT_PROFILE'] },
  { scheme: /s3:\/\//i, names: ['AWS_CONFIG_FILE'] },
  { scheme: /hf:\/\//i, names: ['HF_ENDPOINT'] },
];

export type Services = Record<string, string>;

/** Those that are set, for the services that the job names. */
export function servicesOf<T extends KindTypes>({ inputs, output, phases }: JobSpec<T>): Services {
  const set = CHOICES.filter(({ names }) => names.some((name) => process.env[name]));
  if (set.length === 0) return {};
  const given = JSON.stringify([inputs, output]);
  const used = set.filter(
    ({ scheme }) => scheme.test(given) || phases.some((items) => items.some(({ source }) => scheme.test(source))),
  );
  const names = used.flatMap((choice) => choice.names).filter((name) => process.env[name]);
  return Object.fromEntries(names.map((name) => [name, withoutSecret(name, process.env[name]!)]));
}

export function refuseLostServices(earlier: Services = {}): void {
  const lost = CHOICES.filter(({ names }) => !names.some((name) => process.env[name]))
    .flatMap(({ names }) => names.filter((name) => earlier[name]))
    .map((name) => `${name}=${quoteForShell(earlier[name])}`);
  if (lost.length > 0)
    throw new RefusedError(
      `the job ran with variables that are not set now, so it might go to another service; run "export ${lost.join(' ')}" first, or repeat the original command to do without them`,
    );
}
