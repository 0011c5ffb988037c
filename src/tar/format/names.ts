// WebDataset's rules for member names.

export const SOURCE_FIELD = '__source__';
/** Python makes these fields itself, and fails on a sample that has them already. */
const RESERVED_FIELDS = new Set(['__key__', '__url__', '__local_path__']);

export const isShardName = (name: string): boolean => /\.(tar(\.(gz|zst|zstd|bz2|xz))?|tgz|tzst|tbz2|txz)$/i.test(name);
export const isCompressedName = (name: string): boolean => /\.t?(gz|zstd?|xz|bz2)$/i.test(name);
export const isReservedField = (field: string): boolean => RESERVED_FIELDS.has(field.toLowerCase());

/** The first dot of the last component, which divides key and field. -1 if there is none. */
export function keyLength(name: string): number {
  let dot = -1;
  for (let at = name.length - 1, code; at >= 0 && (code = name.charCodeAt(at)) !== 0x2f; at--)
    if (code === 0x2e) dot = at;
  return dot;
}

export const isDotFile = (name: string): boolean => name.charCodeAt(name.lastIndexOf('/') + 1) === 0x2e;
/** Python also skips `__a.__source__`, but that is a field of the sample `__a`, whose other fields it reads. */
export const isMetadata = (name: string): boolean =>
  name.startsWith('__') && /^__[^/]*__(\/|$)/.test(name) && !/^[^/.]*\.__[^/]+__$/.test(name);

/** Whether a member is a field of some sample. `length` is the length of its key. */
export function belongsToSample(name: string, length = keyLength(name)): boolean {
  if (length <= 0 || name.charCodeAt(length - 1) === 0x2f) return false;
  return (
    !(name.charCodeAt(0) === 0x5f && isMetadata(name)) &&
    !(name.charCodeAt(length + 1) === 0x5f && isReservedField(name.slice(length + 1)))
  );
}

/** A key ends at the first dot after its last slash, so those are escaped as in a URL. */
export const escapeKey = (name: string): string =>
  name.replace(/[^/]*$/, (last) => last.replaceAll('%', '%25').replaceAll('.', '%2E'));

export const unescapeKey = (key: string): string =>
  key.includes('%') ? key.replace(/%2[5E](?!.*\/)/gs, decodeURIComponent) : key;

/** `tar` puts ./ before names. */
export const withoutDot = (key: string): string => (key.startsWith('./') ? key.slice(2) : key);
