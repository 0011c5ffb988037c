// The text of a dataset card. Its last two lines say what it was made from, and show whether it has been edited.
import { parseJson } from '../../io/fs/files.js';
import { shortHash } from '../../job/store/folder.js';
import { type Features, type FeatureType, typesIn } from './features.js';

export interface CardState {
  /** Each shard's path from the card's folder, or its URL, with its split. */
  shards: [name: string, split: string][];
  /** What `Features.store` gave. */
  features: string;
}

const ENDING = /^<!-- shardmill: (\{.*\}) -->\n(<!-- checksum: (\w+) -->\n)$/m;

/** JSON that is safe in YAML and in an HTML comment. */
export const quote = (value: unknown): string =>
  JSON.stringify(value).replace(
    /[>\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

const describeFields = (fields: Iterable<[string, FeatureType]>): string[] =>
  [...fields].flatMap(([name, type]) => [`- name: ${quote(name)}`, ...indent(describeType(type))]);

const isLoose = (type: FeatureType): boolean =>
  typeof type === 'string' ? type === 'json' : 'struct' in type && type.struct.size === 0;

function describeType(type: FeatureType): string[] {
  if (typeof type === 'string') return [`dtype: ${quote(type)}`];
  // `datasets` encodes a list's items only if the first one needs it, so no item may hold loose JSON.
  if ('list' in type ? typesIn(type).some(isLoose) : isLoose(type)) return describeType('json');
  return 'list' in type ? ['list:', ...indent(describeType(type.list))] : ['struct:', ...describeFields(type.struct)];
}

/** `patterns` has the files of each split. */
export function formatCard(patterns: ReadonlyMap<string, string[]>, features: Features, state: CardState): string {
  const fields = features.list();
  const files = [...patterns].flatMap(([split, paths]) => [
    `- split: ${quote(split)}`,
    ...indent(['path:', ...paths.map((path) => `- ${quote(path)}`)]),
  ]);
  const types = fields && describeFields([...fields, ['__key__', 'string'], ['__url__', 'string']]);
  const text = [
    '---',
    'configs:',
    '- config_name: default',
    ...indent(['data_files:', ...files]),
    ...(types ? ['dataset_info:', ...indent(['features:', ...types])] : []),
    '---',
    '',
    'WebDataset shards. shardmill wrote this card for `datasets.load_dataset`, and keeps it up to date until it is edited.',
    '',
    `<!-- shardmill: ${quote(state)} -->\n`,
  ].join('\n');
  return `${text}<!-- checksum: ${shortHash(text)} -->\n`;
}

/** Undefined if the text is not a card of ours, or has been edited. */
export function parseCard(text: string): CardState | undefined {
  const [, state, last, checksum] = ENDING.exec(text) ?? [];
  return last && shortHash(text.slice(0, -last.length)) === checksum ? parseJson<CardState>(state) : undefined;
}
