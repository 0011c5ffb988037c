// The user's token for the Hub, from where huggingface_hub looks for it.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { describeError, errorCode } from '../errors.js';

const clean = (text = ''): string => text.replace(/[\r\n]/g, '').trim();

function tokenPath(env: NodeJS.ProcessEnv): string {
  const home = env.HF_HOME || join(env.XDG_CACHE_HOME || '~/.cache', 'huggingface');
  return (env.HF_TOKEN_PATH || join(home, 'token'))
    .replace(/^~(?=\/|$)/, () => homedir())
    .replace(/\$(?:(\w+)|\{(\w+)\})/g, (whole, bare?: string, braced?: string) => env[bare ?? braced!] ?? whole);
}

/** `advice` is for when the Hub refuses. The file is read each time, since a login may renew it during a run. */
export function findToken(env = process.env): { token?: string; advice: string } {
  if (/^(1|on|yes|true)$/i.test(env.HF_HUB_DISABLE_IMPLICIT_TOKEN ?? ''))
    return { advice: 'unset HF_HUB_DISABLE_IMPLICIT_TOKEN if it is private or gated' };
  const variable = env.HF_TOKEN ? 'HF_TOKEN' : 'HUGGING_FACE_HUB_TOKEN';
  if (clean(env[variable])) return { token: clean(env[variable]), advice: `that ${variable} may read it` };
  const path = tokenPath(env);
  try {
    const token = clean(readFileSync(path, 'utf8'));
    if (token) return { token, advice: `that the token in ${path} may read it ("hf auth login" renews it)` };
  } catch (error) {
    // A shared HF_HOME may hold another user's token, and public datasets need none.
    if (errorCode(error) !== 'ENOENT')
      return { advice: `set HF_TOKEN if it is private or gated (cannot read ${path}: ${describeError(error)})` };
  }
  return { advice: 'set HF_TOKEN or run "hf auth login" if it is private or gated' };
}
