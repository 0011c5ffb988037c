// The dataset card, without which Hugging Face `datasets` guesses a folder's format from its commonest extension, and
// its types from five samples.
import { basename, dirname } from 'node:path';
import type { Control } from '../../io/control.js';
import { ignoreInputFault } from '../../io/faults.js';
import { compareText } from '../../io/fs/folders.js';
import { groupBy } from '../../io/lists.js';
import { below, placeAt } from '../../io/locations/index.js';
import { looksLikeUrl } from '../../io/redact.js';
import type { Claimant } from '../../job/run/results.js';
import { type CardState, formatCard, parseCard } from './card-text.js';
import { Features } from './features.js';
import { CARD, readSidecarText, urlFrom, writeSidecar } from './index-files.js';

export interface CardEntry {
  /** Absolute, or a URL. */
  path: string;
  /** What `Features.store` gave. */
  features: string;
  /** Default: what its name says. */
  split?: string;
}

/** The words by which `datasets` itself tells splits. */
export const SPLIT_WORDS = {
  train: 'train|training',
  validation: 'validation|valid|dev|val',
  test: 'test|testing|eval|evaluation',
};
const SPLIT_NAMES = Object.entries(SPLIT_WORDS).map(
  ([split, words]) => [split, new RegExp(`(^|[-._ \\d/])(${words})[-._ \\d/]`)] as const,
);

const splitIn = (name: string): string => SPLIT_NAMES.find(([, words]) => words.test(name))?.[0] ?? 'train';

/** `datasets` takes no hyphen in a split's name, and keeps `all` for itself. */
const asSplitName = (split: string): string => split.replace(/\W/g, '_').replace(/^all$/i, '$&_');

const isBelow = (name: string): boolean => !looksLikeUrl(name) && !/^(\.\.)?\//.test(name);
const escapeGlob = (name: string): string => (looksLikeUrl(name) ? name : name.replace(/[[*?]/g, '[$&]'));
const seriesOf = (name: string): string =>
  escapeGlob(name).replace(/\d+(?=[^\d/]*(\.t?bz2)?$)/, (digits) => '[0-9]'.repeat(digits.length));

/** What is in the folders that hold these shards, by path from `folder`. A bucket may forbid listing. */
async function listBeside(folder: string, names: readonly string[]): Promise<string[]> {
  const lists = [...new Set(names.filter(isBelow).map((name) => dirname(name)))].map(async (inner) => {
    const place = placeAt(inner === '.' ? folder : below(folder, inner));
    const children = (await place.children().catch(ignoreInputFault)) ?? [];
    return inner === '.' ? children : children.map((child) => `${inner}/${child}`);
  });
  return (await Promise.all(lists)).flat();
}

/** A series gets a pattern if that matches no other file. A card that the user has taken over then covers later shards. */
function patternsOf(shards: CardState['shards'], present: readonly string[]): Map<string, string[]> {
  const matches = groupBy(present, seriesOf);
  const patternsFor = (own: CardState['shards']): string[] =>
    [...groupBy(own, ([name]) => seriesOf(name))].flatMap(([series, members]) =>
      matches.get(series)?.length === members.length ? series : members.map(([name]) => escapeGlob(name)),
    );
  return new Map([...groupBy(shards, ([, split]) => split)].map(([split, own]) => [split, patternsFor(own)]));
}

/** Writes the card of `folder`, unless its README is the user's. Other shards that an earlier card lists stay in it. */
export async function writeCard(
  folder: string,
  entries: readonly CardEntry[],
  control: Control,
  claimant?: Claimant,
): Promise<void> {
  const path = below(folder, CARD);
  const text = await readSidecarText(path);
  const earlier = text ? parseCard(text) : undefined;
  if (text && !earlier)
    return control.onNotice?.(
      `warning: ${path} is yours, so it is left as it is; for a dataset card that fits these shards, move it away and run this again`,
    );
  const splits = new Map<string, string>();
  for (const { path: shard, split } of entries) {
    const name = urlFrom(folder, shard);
    splits.set(name, split === undefined ? splitIn(isBelow(name) ? name : basename(name)) : asSplitName(split));
  }
  const others = earlier?.shards.filter(([name]) => !splits.has(name)) ?? [];
  const present = new Set(await listBeside(folder, [...splits.keys(), ...others.map(([name]) => name)]));
  const kept = others.filter(([name]) => present.has(name));
  const features = new Features();
  if (kept.length > 0) features.addStored(earlier!.features);
  for (const stored of new Set(entries.map((entry) => entry.features))) features.addStored(stored);
  const shards = [...splits, ...kept].sort(([a], [b]) => compareText(a, b));
  const card = formatCard(patternsOf(shards, [...present]), features, { shards, features: features.store() });
  if (card !== text) await writeSidecar(path, Buffer.from(card), claimant);
}
