// The footer keys of a data file. They tell `datasets` which columns are pictures, and pyarrow which lists are vectors.
import * as arrow from '@uwdata/flechette';
import { ARROW_SCHEMA_KEY, readArrowFields } from '../../table/parquet/arrow-schema.js';
import type { Feature } from './info.js';

const HUB_KEY = 'huggingface';

const ARROW_TYPES: Record<string, (() => arrow.DataType) | undefined> = {
  bool: arrow.bool,
  string: arrow.utf8,
  float16: arrow.float16,
  float32: arrow.float32,
  float64: arrow.float64,
  int8: arrow.int8,
  int16: arrow.int16,
  int32: arrow.int32,
  int64: arrow.int64,
  uint8: arrow.uint8,
  uint16: arrow.uint16,
  uint32: arrow.uint32,
  uint64: arrow.uint64,
};

const isVector = (feature?: Feature): boolean => feature?.shape.length === 1 && feature.shape[0] > 1;

function hubFeature(feature: Feature): object | undefined {
  const { dtype, shape } = feature;
  if (dtype === 'image') return { _type: 'Image' };
  if (!ARROW_TYPES[dtype]) return undefined;
  if (shape.length > 1) return { shape, dtype, _type: `Array${shape.length}D` };
  const value = { dtype, _type: 'Value' };
  return isVector(feature) ? { feature: value, length: shape[0], _type: 'List' } : value;
}

function arrowType(feature: Feature): arrow.DataType | undefined {
  const { dtype, shape } = feature;
  if (dtype === 'image') return arrow.struct({ bytes: arrow.binary(), path: arrow.utf8() });
  const value = ARROW_TYPES[dtype]?.();
  if (value && shape.length > 1)
    return shape.reduce<arrow.DataType>((inner) => arrow.list(arrow.field('item', inner)), value);
  return value && isVector(feature) ? arrow.fixedSizeList(arrow.field('item', value), shape[0]) : value;
}

/** Footer keys are only hints, so one that cannot be read counts as absent. */
function readHint<T>(text: string | undefined, read: (text: string) => T): T | undefined {
  try {
    return text === undefined ? undefined : read(text);
  } catch {
    return undefined;
  }
}

/**
 * The source's keys, for just these columns. What an earlier merge by lerobot lost is made again from the features.
 * `datasets` before 4.0 knows a list only as a `Sequence`.
 */
export function dataFooterKeys(
  source: ReadonlyMap<string, string>,
  columns: readonly string[],
  features: Record<string, Feature | undefined>,
  staleNames: readonly string[],
  listType: 'List' | 'Sequence' = 'List',
): Map<string, string> {
  const known = readHint(
    source.get(HUB_KEY),
    (text) => (JSON.parse(text) as { info: { features: Record<string, object> } }).info.features,
  );
  const describe = (name: string): object | undefined =>
    (staleNames.includes(name) ? undefined : known?.[name]) ?? (features[name] && hubFeature(features[name]));
  const described = columns.map((name) => [name, describe(name)] as const);
  const keys = new Map([...source].filter(([key]) => key !== 'pandas' && key !== ARROW_SCHEMA_KEY));
  const spelled = (key: string, value: unknown): unknown => (key === '_type' && value === 'List' ? listType : value);
  keys.set(HUB_KEY, JSON.stringify({ info: { features: Object.fromEntries(described) } }, spelled));

  const stored = readHint(source.get(ARROW_SCHEMA_KEY), readArrowFields);
  const fields = columns.map((name) => {
    const own = stored?.find((field) => field.name === name && !staleNames.includes(name));
    const feature = features[name];
    if (own && isVector(feature) && own.type.typeId === arrow.Type.List)
      return { ...own, type: arrow.fixedSizeList(own.type.children[0], feature!.shape[0]) };
    const type = feature && arrowType(feature);
    return own ?? (type && arrow.field(name, type));
  });
  if (fields.includes(undefined)) return keys;
  const table = new arrow.Table({ fields: fields as arrow.Field[], metadata: new Map(keys) }, []);
  return keys.set(ARROW_SCHEMA_KEY, Buffer.from(arrow.tableToIPC(table, { format: 'stream' })!).toString('base64'));
}
