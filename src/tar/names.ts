// WebDataset's rules for member names.

export const SOURCE_FIELD = '__source__';
/** Python makes these fields itself, and fails on a sample that has them already. */
const RESERVED_FIELDS = new Set(['__key__', '__url__', '__local_path__']);

export const isShardName = (name: string): boolean => /\.(tar(\.(gz|zst|zstd|bz2|xz))?|tgz|tzst|tbz2|txz)$/i.test(name);
export const isReservedField = (field: string): boolean => RESERVED_FIELDS.has(field.toLowerCase());

/** The first dot of the last component, which divides key and field. -1 if there is none. */
export const keyLength = (name: string): number => name.indexOf('.', name.lastIndexOf('/') + 1);

export const isDotFile = (name: string): boolean => name.charCodeAt(name.lastIndexOf('/') + 1) === 0x2e;
export const isMetadata = (name: string): boolean => name.startsWith('__') && /^__[^/]*__(\/|$)/.test(name);

/** For a name that is no dot file. */
export function belongsToSample(name: string): boolean {
  const length = keyLength(name);
  return length > 0 && !isMetadata(name) && !(name.endsWith('__') && isReservedField(name.slice(length + 1)));
}
