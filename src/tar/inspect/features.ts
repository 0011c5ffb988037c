// The types that Hugging Face `datasets` needs for a set of samples, gathered in bounded memory.
import { outsideStrings } from '../../io/bytes/python-json.js';
import { attempt } from '../../io/errors.js';
import { dataOf, fieldOf, LARGE_MEMBER_BYTES, type Member, membersOf } from '../batch/batch.js';
import { fromBytesText } from '../format/header.js';

/** A dtype of `datasets`. `json` holds any value. */
export type FeatureType = string | { list: FeatureType } | { struct: Map<string, FeatureType> };

/** The type of a field that `datasets` decodes and we do not. */
const UNKNOWN = 'unknown';
/** Past these, an object is a table keyed by data, and no record. */
const MAX_KEYS = 500;
const MAX_DEPTH = 16;
const MAX_TYPES_IN_FIELD = 2000;
const MAX_FIELDS = 5000;

/** As in `datasets/packaged_modules/webdataset`, where a later kind wins. Other fields are bytes. */
const EXTENSIONS = {
  image:
    'blp bmp dib bufr cur pcx dcx dds ps eps fit fits fli flc ftc ftu gbr gif grib h5 hdf png apng jp2 j2k jpc jpf jpx j2c ' +
    'icns ico im iim tif tiff jfif jpe jpg jpeg mpg msp pcd pxr pbm pgm ppm pnm psd bw rgb rgba sgi ras tga icb vda vst ' +
    'webp wmf emf xbm xpm',
  audio:
    'aiff au avr caf flac htk svx mat4 mat5 mpc2k ogg paf pvf raw rf64 sd2 sds ircam voc w64 wav nist wavex wve xi mp3 opus',
  video: 'mkv mp4 avi mpeg mov',
  mesh: 'glb ply stl',
  string: 'txt text transcript',
  int64: 'cls cls2 index inx id',
  json: 'json jsn',
  npy: 'npy',
  [UNKNOWN]: 'ten tb mp msg npz cbor pth gz bz2 xz zst lz4',
};
const KINDS = new Map(
  Object.entries(EXTENSIONS).flatMap(([kind, names]) => names.split(' ').map((name) => [name, kind] as const)),
);

const NUMPY_KINDS: Record<string, string> = { f: 'float', i: 'int', u: 'uint' };

/** The numbers whose Python type is lost in a JavaScript number. */
const BLURRED = outsideStrings('-?(?:\\d+[.eE][\\d.eE+-]+|\\d{19,}|Infinity)|NaN');
/** `datasets` overflows on a `uint64` that lies beside loose JSON, so a number past `int64` is loose too. */
const PAST_INT64 = 1e30;

function standIn(all: string, number: string | undefined): string {
  if (number === undefined) return all;
  if (!/^-?\d+$/.test(number)) return '0.5';
  return BigInt(number) === BigInt.asIntN(64, BigInt(number)) ? '1' : `${PAST_INT64}`;
}

function typeOfValue(value: unknown, depth: number): FeatureType {
  if (value === null) return 'null';
  if (typeof value === 'number') return value === PAST_INT64 ? 'json' : Number.isInteger(value) ? 'int64' : 'float64';
  if (typeof value !== 'object') return typeof value === 'string' ? 'string' : 'bool';
  if (depth === MAX_DEPTH) return 'json';
  if (Array.isArray(value))
    return { list: value.reduce<FeatureType>((type, one) => unite(type, typeOfValue(one, depth + 1)), 'null') };
  const struct = new Map<string, FeatureType>();
  for (const [key, one] of Object.entries(value)) struct.set(key, typeOfValue(one, depth + 1));
  return struct.size > MAX_KEYS ? 'json' : { struct };
}

/** The type that holds the values of both. It is `a` itself if that does. */
function unite(a: FeatureType, b: FeatureType): FeatureType {
  if (a === b || b === 'null') return a;
  if (a === 'null') return b;
  if (a === UNKNOWN || b === UNKNOWN) return UNKNOWN;
  if (typeof a === 'string' || typeof b === 'string')
    return [a, b].every((type) => type === 'int64' || type === 'float64') ? 'float64' : 'json';
  if ('list' in a && 'list' in b) {
    const list = unite(a.list, b.list);
    return list === a.list ? a : { list };
  }
  if ('list' in a || 'list' in b) return 'json';
  let struct = a.struct;
  for (const [key, type] of b.struct) {
    const united = unite(struct.get(key) ?? 'null', type);
    if (united !== struct.get(key)) struct = (struct === a.struct ? new Map(struct) : struct).set(key, united);
  }
  return struct === a.struct ? a : struct.size > MAX_KEYS ? 'json' : { struct };
}

/** A type, and all the types within it. */
export const typesIn = (type: FeatureType): FeatureType[] => [
  type,
  ...(typeof type === 'string' ? [] : 'list' in type ? [type.list] : [...type.struct.values()]).flatMap(typesIn),
];

function typeOfArray([start]: Iterable<Buffer>): FeatureType {
  const header = start.toString('latin1', 0, 256);
  const [, kind, bytes, shape] = /'descr': '[<|]([fiub])([1248])'.*'shape': \(([^)]*)\)/.exec(header) ?? [];
  const sides = shape?.match(/\d+/g);
  if (!sides) return UNKNOWN;
  const dtype = kind === 'b' ? 'bool' : `${NUMPY_KINDS[kind]}${8 * Number(bytes)}`;
  return sides.reduce<FeatureType>((list) => ({ list }), dtype);
}

function typeOfMember(bytes: Buffer, member: Member): FeatureType {
  const kind = KINDS.get(member.name.slice(member.name.lastIndexOf('.') + 1).toLowerCase()) ?? 'binary';
  if (kind === 'npy') return attempt(() => typeOfArray(dataOf(bytes, member))) ?? UNKNOWN;
  if (kind !== 'json' || member.size > LARGE_MEMBER_BYTES) return kind;
  const text = bytes.toString('utf8', member.dataAt, member.dataAt + member.size);
  return attempt(() => typeOfValue(JSON.parse(text.replace(BLURRED, standIn)), 0)) ?? 'json';
}

/** What `Features.store` gives when `datasets` must find the types itself. */
export const UNTYPED = 'null';

export class Features {
  /** By the field's name as bytes. Undefined once `datasets` must be left to find the types itself. */
  private fields: Map<string, FeatureType> | undefined = new Map();

  /** Takes in the samples between these offsets of a batch. */
  addSamples(bytes: Buffer, start: number, end: number): void {
    if (this.fields) this.addMembers(bytes, membersOf(bytes, start, end));
  }

  addMembers(bytes: Buffer, members: readonly Member[]): void {
    if (this.fields) for (const member of members) this.addField(fieldOf(member), typeOfMember(bytes, member));
  }

  /** Takes in what `store` gave. */
  addStored(stored: string): void {
    const revive = (key: string, value: unknown): unknown => (key === 'struct' ? new Map(value as []) : value);
    const fields = JSON.parse(stored, revive) as [string, FeatureType][] | null;
    if (!fields) this.fields = undefined;
    for (const [name, type] of fields ?? []) this.addField(name, type);
  }

  store(): string {
    return JSON.stringify(this.fields ?? null, (_, value: unknown) => (value instanceof Map ? [...value] : value));
  }

  list(): [name: string, type: FeatureType][] | undefined {
    return this.fields && [...this.fields].map(([name, type]) => [fromBytesText(name), type]);
  }

  private addField(name: string, type: FeatureType): void {
    const { fields } = this;
    const earlier = fields?.get(name);
    const united = unite(earlier ?? 'null', type);
    if (!fields || united === earlier) return;
    const all = typesIn(united);
    fields.set(name, all.length > MAX_TYPES_IN_FIELD ? 'json' : united);
    const isMixedArray = /(^|\.)npy$/i.test(name) && all.includes('json');
    if (united === UNKNOWN || isMixedArray || fields.size > MAX_FIELDS) this.fields = undefined;
  }
}
