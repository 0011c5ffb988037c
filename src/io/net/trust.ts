// Which certificates are trusted: Node's own, and those that the user has named for Python's clients or for curl.
import { readFileSync } from 'node:fs';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { attempt, describeError } from '../errors.js';

const VARIABLES = ['SSL_CERT_FILE', 'REQUESTS_CA_BUNDLE', 'CURL_CA_BUNDLE'];

export const sharedBundles = (): string[] => VARIABLES.map((name) => process.env[name] ?? '').filter(Boolean);

function readBundle(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new Error(`cannot read the CA bundle ${path}: ${describeError(error)}`, { cause: error });
  }
}

/** Undefined if Node's defaults will do. Only `caBundle` must be readable, since the others may be for other programs. */
export function trustedContext(caBundle: string | undefined): SecureContext | undefined {
  const shared = sharedBundles();
  if (shared.length === 0 && !caBundle) return undefined;
  const others = [...new Set([...shared, process.env.NODE_EXTRA_CA_CERTS ?? ''])].flatMap(
    (path) => attempt(() => readBundle(path)) ?? [],
  );
  return createSecureContext({ ca: [...rootCertificates, ...others, ...(caBundle ? [readBundle(caBundle)] : [])] });
}
