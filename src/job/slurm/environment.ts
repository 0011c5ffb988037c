// How the variables that lead to S3 and the Hub reach a task, whatever Slurm is told to export.
// Settings are written into the batch script. Secrets are only named to sbatch, which takes them from our environment.
import { userInfo } from 'node:os';
import { quoteForShell } from '../../io/process/command.js';
import { passedValue, type Resources } from './resources.js';

const SETTING =
  /^(AWS_(ENDPOINT_URL(_\w+)?|(DEFAULT_)?(PROFILE|REGION)|CA_BUNDLE|\w+_FILE|ROLE_(ARN|SESSION_NAME)|EC2_METADATA_\w+|USE_\w+_ENDPOINT|IGNORE_CONFIGURED_ENDPOINT_URLS)|HF_(ENDPOINT|HOME|TOKEN_PATH|HUB_DISABLE_IMPLICIT_TOKEN))$/;
/** Settings for which a node may have a value of its own. */
const OF_A_NODE =
  /^((https?|no)_proxy|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|XDG_CACHE_HOME)$/;
/** Any other variable of AWS's may be a secret. */
const SECRET = /^(AWS_\w+|HF_TOKEN|HUGGING_FACE_HUB_TOKEN)$/;

/** A variable's value, less the login and query that an address may have. */
export const withoutSecret = (name: string, value: string): string =>
  /endpoint|https?_proxy/i.test(name) ? value.replace(/^(\w+:\/\/)?.*@/s, '$1').replace(/\?.*/s, '') : value;

/** The home that a task gets if Slurm does not export ours. */
function accountHome(): string | undefined {
  try {
    return userInfo().homedir;
  } catch {
    return undefined;
  }
}

/** `options` go to sbatch, after all others. `lines` start the script. */
export function carryVariables({ sbatchArg }: Resources, env = process.env): { options: string[]; lines: string[] } {
  const asked = (passedValue(sbatchArg, 'export') ?? (env.SBATCH_EXPORT || 'ALL')).split(',');
  const names = Object.keys(env)
    .filter((name) => env[name] && [SETTING, OF_A_NODE, SECRET].some((kind) => kind.test(name)))
    .filter((name) => !asked.some((word) => word.startsWith(`${name}=`)))
    .sort();
  const secrets: string[] = [];
  const lines: string[] = [];
  for (const name of names) {
    const value = SETTING.test(name) || OF_A_NODE.test(name) ? withoutSecret(name, env[name]!) : undefined;
    if (value !== env[name]) secrets.push(name);
    if (value === undefined) continue;
    const isFallback = value !== env[name] || OF_A_NODE.test(name);
    lines.push(`${isFallback ? `[ -n "$${name}" ] || ` : ''}export ${name}=${quoteForShell(value)}`);
  }
  const exportsAll = asked.some((word) => /^all$/i.test(word));
  // The profiles and the stored token lie below it.
  if (!exportsAll && env.HOME && env.HOME !== accountHome() && !asked.some((word) => word.startsWith('HOME=')))
    lines.push(`export HOME=${quoteForShell(env.HOME)}`);
  // A worker or a pipe: command may call srun, which exports by a variable of its own.
  if (names.length > 0)
    lines.push(
      `case ,\${SLURM_EXPORT_ENV:-ALL}, in *,[Aa][Ll][Ll],*) ;; ,[Nn][Oo][Nn][Ee],|,[Nn][Ii][Ll],) export SLURM_EXPORT_ENV=${names.join()};; *) export SLURM_EXPORT_ENV="$SLURM_EXPORT_ENV,${names.join()}";; esac`,
    );
  if (secrets.length === 0 || exportsAll) return { options: [], lines };
  const kept = asked.filter((word) => !/^(none|nil|)$/i.test(word));
  return { options: [`--export=${[...kept, ...secrets.filter((name) => !kept.includes(name))].join()}`], lines };
}
