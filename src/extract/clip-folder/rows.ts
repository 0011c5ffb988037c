// A clip as a row of the table, in which each column has one type.
import { parseExactJson } from '../../table/json-lines.js';
import { JsonType, toJson } from '../../table/json-types.js';
import type { HeldClip } from './holdings.js';

/** Ours, and `video`, which Hugging Face datasets makes of `file_name`. */
const TAKEN = new Set(
  `file_name media_path audio_path id key caption source_caption width height start end start_frame end_frame frames
   fps has_sound source fingerprint label class video`.split(/\s+/),
);

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Hugging Face datasets would open any field that is named like `file_name`, however deep it lies. */
function renamed(value: unknown, taken: ReadonlySet<string> = new Set()): unknown {
  if (Array.isArray(value)) return value.map((each) => renamed(each));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([given, inner]) => {
      let name = given.replace(/(?<=^|_)file_name(?=s?$)/, 'filename');
      while (taken.has(name) || (name !== given && Object.hasOwn(value, name))) name = `row_${name}`;
      return [name, renamed(inner)];
    }),
  );
}

/** The members that every row has, as text, and the columns that only some have. */
export type Row = [fixed: string, others: string];

export class RowWriter {
  private readonly type = new JsonType();
  private readonly numbers: Map<string, number> | undefined;

  /** A class keeps its name when the numbers change, which matters for the clips of gone videos. */
  constructor(classes: readonly string[] | undefined) {
    this.numbers = classes && new Map(classes.map((name, number) => [name, number]));
  }

  /** Every row must pass through here before any is written. */
  add(clip: HeldClip, source: string, text: string): Row {
    const { stem, key, caption = '', facts, fingerprint, sound, className, meta } = clip;
    const file = `${stem}.mp4`;
    const first = { file_name: file, media_path: file, id: stem, key, caption: text.trim() };
    const last = { source, source_caption: caption.trim(), fingerprint };
    const columns = meta === undefined ? {} : parseExactJson(meta);
    const label = className && this.numbers ? this.numbers.get(className) : clip.label && BigInt(clip.label);
    const others = {
      ...(sound && { audio_path: `${stem}.${sound.extension}` }),
      ...(label !== undefined && label !== '' && { label }),
      ...(className !== undefined && { class: className }),
      ...(renamed(isObject(columns) ? columns : { meta: columns }, TAKEN) as object),
    };
    this.type.add(others);
    return [`${JSON.stringify(first).slice(1, -1)},${facts},${JSON.stringify(last).slice(1, -1)}`, toJson(others)];
  }

  write([fixed, others]: Row): string {
    const rest = this.type.write(parseExactJson(others)).slice(1, -1);
    return `{${fixed}${rest && ','}${rest}}\n`;
  }
}
