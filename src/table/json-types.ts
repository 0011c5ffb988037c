// Writes rows as JSON in which each field has one type. Arrow, and so Hugging Face datasets, takes a field's type from
// the first samples, and fails on a later one that differs.

const Kind = { Integer: 1, Float: 2, Text: 4, Boolean: 8, List: 16, Object: 32 };
const NUMBERS = Kind.Integer | Kind.Float;
/** An object with more fields than this is a map, so its missing keys are not filled with null. */
const MAX_FIELDS = 1000;

export const floatJson = (value: number): string =>
  Number.isInteger(value) && Math.abs(value) < 1e21 ? value.toFixed(1) : String(value);

/** `JSON.stringify` for a text, which is quicker if nothing needs escaping. */
export const quoted = (text: string): string =>
  /["\\\0-\x1f\ud800-\udfff]/.test(text) ? JSON.stringify(text) : `"${text}"`;

/** The text that `quoted` wrote from `start` to `end`. */
export function unquoted(json: string, start: number, end: number): string {
  const inner = json.slice(start + 1, end - 1);
  return inner.includes('\\') ? (JSON.parse(json.slice(start, end)) as string) : inner;
}

/** The value's `Kind`, or 0 for what JSON writes as null. */
function kindOf(value: unknown): number {
  if (typeof value === 'string' || value instanceof Date || value instanceof Uint8Array) return Kind.Text;
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return Kind.Integer;
  if (typeof value === 'number') return Number.isFinite(value) ? Kind.Float : 0;
  if (typeof value === 'boolean') return Kind.Boolean;
  return value === null || value === undefined ? 0 : Array.isArray(value) ? Kind.List : Kind.Object;
}

/** What one field has held so far. */
export class JsonType {
  /** Whether any value so far would be written otherwise than `toJson` writes it. */
  varies = false;
  private kinds = 0;
  private element: JsonType | undefined;
  private readonly fields = new Map<string, JsonType>();

  add(value: unknown): void {
    const kind = kindOf(value);
    const before = this.kinds;
    this.kinds |= kind;
    this.varies ||= before !== 0 && before !== this.kinds;
    if (kind === Kind.List) for (const each of value as unknown[]) this.addTo((this.element ??= new JsonType()), each);
    if (kind !== Kind.Object) return;
    const object = value as Record<string, unknown>;
    const names = Object.keys(object);
    this.varies ||= before !== 0 && names.length !== this.fields.size;
    for (const name of names) {
      if (!this.fields.has(name)) {
        if (this.fields.size === MAX_FIELDS) continue;
        this.fields.set(name, new JsonType());
        this.varies ||= before !== 0;
      }
      this.addTo(this.fields.get(name)!, object[name]);
    }
  }

  /** Integers among floats get a fraction, other mixtures become text, and a missing field is null. Bytes are base64. */
  write(value: unknown): string {
    const kind = kindOf(value);
    if (kind === 0) return 'null';
    if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`;
    if (kind === Kind.Text) return JSON.stringify(value);
    if (this.kinds === NUMBERS) return typeof value === 'bigint' ? `${value}.0` : floatJson(value as number);
    if (this.kinds & ~kind) return JSON.stringify(toJson(value));
    if (kind === Kind.List) return `[${(value as unknown[]).map((each) => (this.element ?? ANY).write(each)).join()}]`;
    if (kind !== Kind.Object) return String(value as number);
    const object = value as Record<string, unknown>;
    const names = new Set([...(this.fields.size < MAX_FIELDS ? this.fields.keys() : []), ...Object.keys(object)]);
    const write = (name: string): string =>
      `${JSON.stringify(name)}:${(this.fields.get(name) ?? ANY).write(Object.hasOwn(object, name) ? object[name] : null)}`;
    return `{${[...names].map(write).join()}}`;
  }

  private addTo(inner: JsonType, value: unknown): void {
    inner.add(value);
    this.varies ||= inner.varies;
  }
}

const ANY = new JsonType();

/** `JSON.stringify`, for cells too that hold bigints or bytes. */
export function toJson(value: unknown): string {
  if (kindOf(value) !== Kind.Object) return ANY.write(value);
  const object = value as Record<string, unknown>;
  let json = '';
  for (const name of Object.keys(object)) {
    const inner = object[name];
    json += `${json && ','}${quoted(name)}:${typeof inner === 'string' ? quoted(inner) : toJson(inner)}`;
  }
  return `{${json}}`;
}
