// Which certificates are trusted: Node's own, and those that the user has named for Python's clients or for curl.
import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { attempt, describeError } from '../errors.js';

const VARIABLES = ['SSL_CERT_FILE', 'SSL_CERT_DIR', 'REQUESTS_CA_BUNDLE', 'CURL_CA_BUNDLE'];

export const sharedBundles = (): string[] => VARIABLES.map((name) => process.env[name] ?? '').filter(Boolean);

function readBundle(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new Error(`cannot read the CA bundle ${path}: ${describeError(error)}`, { cause: error });
  }
}

/** A folder's certificates are those that OpenSSL finds in it, which are named by their hash. */
function filesAt(path: string): string[] {
  const names = attempt(() => readdirSync(path));
  return names?.filter((name) => /^[\da-f]{8}\.\d+$/.test(name)).map((name) => join(path, name)) ?? [path];
}

/** Undefined if Node's defaults will do. Only `caBundle` must be readable, since the others may be for other programs. */
export function trustedContext(caBundle: string | undefined): SecureContext | undefined {
  const shared = sharedBundles();
  if (shared.length === 0 && !caBundle) return undefined;
  const { SSL_CERT_DIR = '', NODE_EXTRA_CA_CERTS = '' } = process.env;
  const paths = new Set([...shared, ...SSL_CERT_DIR.split(delimiter), NODE_EXTRA_CA_CERTS]);
  const others = [...paths].flatMap(filesAt).flatMap((path) => attempt(() => readBundle(path)) ?? []);
  return createSecureContext({ ca: [...rootCertificates, ...others, ...(caBundle ? [readBundle(caBundle)] : [])] });
}
