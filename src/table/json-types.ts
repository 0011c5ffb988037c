// Writes rows as JSON in which each field has one type. Arrow, and so Hugging Face datasets, takes a field's type from
// the first samples, and fails on a later one that differs.

const Kind = { Integer: 1, Float: 2, Text: 4, Boolean: 8, List: 16, Object: 32 };
const NUMBERS = Kind.Integer | Kind.Float;
/** An object with more fields than this is a map, so its missing keys are not filled with null. */
const MAX_FIELDS = 1000;

export const floatJson = (value: number): string =>
  Number.isInteger(value) && Math.abs(value) < 1e21 ? value.toFixed(1) : String(value);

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
    const entries = Object.entries(value as object);
    this.varies ||= before !== 0 && entries.length !== this.fields.size;
    for (const [name, each] of entries) {
      if (!this.fields.has(name)) {
        if (this.fields.size === MAX_FIELDS) continue;
        this.fields.set(name, new JsonType());
        this.varies ||= before !== 0;
      }
      this.addTo(this.fields.get(name)!, each);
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
export const toJson = (value: unknown): string => ANY.write(value);
