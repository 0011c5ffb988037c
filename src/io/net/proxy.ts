// Which proxy a URL goes through.
import { BlockList, isIP } from 'node:net';

type Env = NodeJS.ProcessEnv;

const variable = (name: string, env: Env): string => (env[name] ?? env[name.toUpperCase()] ?? '').trim();
const bare = (host: string): string => host.replace(/^\[|\]$/g, '');

function isInSubnet(host: string, rule: string): boolean {
  const [, address = '', bits] = /^(.+)\/(\d+)$/.exec(rule) ?? [];
  const version = isIP(host);
  if (version === 0 || isIP(address) !== version || Number(bits) > (version === 4 ? 32 : 128)) return false;
  const subnet = new BlockList();
  const family = version === 4 ? 'ipv4' : 'ipv6';
  subnet.addSubnet(address, Number(bits), family);
  return subnet.check(host, family);
}

/** A rule is `*`, a subnet, or a host with all below it, which may have a port. */
function isExempt(url: URL, rule: string): boolean {
  const host = bare(url.hostname);
  if (rule === '*' || rule === host || isInSubnet(host, rule)) return true;
  const [, name, port] = /^\*?\.?(.*?)(?::(\d+))?$/.exec(rule)!;
  if (port !== undefined && port !== (url.port || (url.protocol === 'https:' ? '443' : '80'))) return false;
  return name !== '' && (host === bare(name) || (isIP(host) === 0 && host.endsWith(`.${name}`)));
}

/** Undefined for a direct connection. */
export function proxyFor(url: URL, env: Env = process.env): string | undefined {
  const proxy = variable(url.protocol === 'https:' ? 'https_proxy' : 'http_proxy', env);
  const rules = variable('no_proxy', env)
    .toLowerCase()
    .split(/[,\s]+/);
  if (proxy === '' || rules.some((rule) => isExempt(url, rule))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}
