// What makes a manifest's video the same one from run to run, and the default keys that follow from that.
import { hash } from 'node:crypto';
import { basename, dirname, extname, isAbsolute, join, relative, resolve } from 'node:path';
import { groupBy } from '../../io/lists.js';
import { commonFolder, isInside } from '../../io/names.js';
import { looksLikeUrl } from '../../io/redact.js';
import { quoted } from '../../table/json-types.js';
import { isShardName } from '../../tar/format/names.js';
import { isVideoName } from '../../video/names.js';
import { spelledMember } from '../sources/member-names.js';
import { type ListedClip, type ListedVideo, rangeOf } from '../sources/video.js';
import { ANY_EXTENSION } from './extensions.js';
import { isNormalPath } from './video-paths.js';

/** The parameters with which S3, Google, Azure, CloudFront, Alibaba and Akamai sign a link. */
const SIGNING =
  /^(x-(amz|goog|oss)-.*|x-id|(aws|oss)accesskeyid|googleaccessid|signature|sig|expires|policy|key-pair-id|keyname|response-.*|hdn(ts|ea)|__token__)$/i;
/** These may be what names the video, unless the path does. */
const LIKELY_SIGNING = /^(.*token|auth.*|exp.*|hmac|hash|md5|nonce|st|e|s[evprsi]|spr|srt|sip|sk\w+|rsc\w)$/i;
/** The parameters that show a link to be signed. */
const SECRET = /^(.*signature|sig|.*token_*|hdn(ts|ea)|hmac|auth(_?key)?|api_?key)$/i;
const STEM_LETTERS = 32;
/** 80 bits: among a billion clips, the odds that any two share them are under one in a million. */
const HASH_LETTERS = 20;

/** A link less its password and its signature. The rest of its query stays, since that may say which video it is. */
export function unsigned(name: string): string {
  if (!/^https?:/i.test(name) || !/[?#@]/.test(name)) return name;
  const found = spelledMember(name);
  if (found) return `${unsigned(found.archive)}#${found.member}`;
  const [, path, query = ''] = /^([^?#]*)(?:\?([^#]*))?/.exec(name.replace(/^(\w+:\/\/)[^/?#]*@/, '$1'))!;
  const isSigning = (parameter: string): boolean =>
    SIGNING.test(parameter) || (LIKELY_SIGNING.test(parameter) && (isVideoName(path) || isShardName(path)));
  const rest = query.split('&').filter((pair) => pair !== '' && !isSigning(pair.split('=')[0]));
  return rest.length > 0 ? `${path}?${rest.join('&')}` : path;
}

/** A link with no secret in it stays to the letter. On a page's address, a short parameter is no sign of one. */
function withoutSignature(link: string): string {
  if (!/[?@]/.test(link)) return link;
  const [, path, query, fragment] = /^([^?#]*)(?:\?([^#]*))?(.*)/s.exec(link.replace(/^(\w+:\/\/)[^/?#]*@/, '$1'))!;
  const pairs = query?.split('&') ?? [];
  const names = pairs.map((pair) => pair.split('=')[0]);
  const isFile = /\/\/.*\/.*\.(?!html?$|php$|aspx?$|jsp$)\w{2,7}$/i.test(path);
  const isSigned = names.some((name) => SECRET.test(name) || (isFile && /^(hash|md5|st)$/i.test(name)));
  const rest = pairs.filter(
    (_, i) => !isSigned || ![SECRET, SIGNING, LIKELY_SIGNING].some((each) => each.test(names[i])),
  );
  return `${path}${rest.length > 0 ? '?' : ''}${rest.join('&')}${fragment}`;
}

/** A cell with no password or signature in any of its links, however deep they lie. */
export function withoutSignatures(cell: unknown): unknown {
  if (typeof cell === 'string')
    return cell.includes('://') ? cell.replace(/https?:\/\/[^\s"'<>]+/gi, withoutSignature) : cell;
  if (Array.isArray(cell)) return cell.map(withoutSignatures);
  if (typeof cell !== 'object' || cell === null || cell instanceof Date || cell instanceof Uint8Array) return cell;
  return Object.fromEntries(Object.entries(cell).map(([name, inner]) => [name, withoutSignatures(inner)]));
}

/** Where the manifests' videos are named from. A job keeps to it, so that no key changes when manifests move, come or go. */
export interface Anchor {
  /** Those of the manifests. */
  folders: string[];
  /** The folder from which paths count. */
  base: string;
  /** Goes into the keys, since a train and a val folder may each have an `a.mp4`. */
  scope: string;
}

/** The earlier base holds while one of its manifests' folders does, and else it moves with them. */
function baseOf(folders: readonly string[], earlier: Anchor | undefined): string {
  const before = new Set(earlier?.folders);
  if (folders.some((folder) => before.has(folder))) return earlier!.base;
  if (earlier?.folders.length === folders.length)
    return resolve(folders[0], relative(earlier.folders[0], earlier.base));
  return commonFolder(folders.map((folder) => join(folder, 'manifest')));
}

export function anchorOf(folders: string[], root: string | undefined, earlier: Anchor | undefined): Anchor {
  const base = baseOf(folders, earlier);
  const isApart = root !== undefined && !looksLikeUrl(root) && !isInside(join(root, 'video'), base);
  const names = isApart ? [base, dirname(root)] : [base];
  return { folders, base, scope: earlier?.scope ?? names.map((name) => basename(name)).join(' ') };
}

export type Identify = (video: Pick<ListedVideo, 'id' | 'name'>) => string;

/** Gives a function that gives the way from `folder` to a path below it, and undefined for any other. */
function relativeTo(folder: string): (path: string) => string | undefined {
  const prefix = folder.replace(/\/?$/, '/');
  return (path) => {
    if (!path.startsWith(prefix)) return undefined;
    return isNormalPath(path) ? path.slice(prefix.length) : relative(folder, path);
  };
}

/** Names each video in a way that outlasts a move of the project. `base` is the manifests' folder, and `root` --video-root. */
export function identifyFrom(base: string, root: string | undefined): Identify {
  const fromBase = relativeTo(base);
  const fromRoot = root === undefined ? undefined : relativeTo(root);
  // A root above the manifest is the project's own folder, whose name may change.
  const rootName = root === undefined || isInside(base, root) ? '' : basename(root);
  return ({ id, name: file }) => {
    // A video that was found by its stem is the same one when its file is gone, or has another extension.
    const name = id.endsWith(ANY_EXTENSION) ? file.replace(/\.[^./]*$/, ANY_EXTENSION) : file;
    if (looksLikeUrl(name)) return unsigned(name);
    const inBase = fromBase(name);
    if (inBase !== undefined) return inBase;
    const inRoot = fromRoot?.(name);
    if (inRoot !== undefined) return `//${rootName}/${inRoot}`;
    return isAbsolute(id.replace(/^file:\/\//i, '')) ? name : relative(base, name);
  };
}

const milliseconds = (seconds: number): number => Math.min(Math.round(seconds * 1000), 1e10);

/** What a default key takes from its clip's range: the bounds that it shows, a space, and the range that it hashes. */
export function keyRangeOf(clip: ListedClip): string {
  const { start, end, startFrame, endFrame } = clip;
  const from = startFrame === undefined ? milliseconds(start) : `f${startFrame}`;
  const to = endFrame === undefined ? (end === undefined ? 'end' : milliseconds(end)) : `f${endFrame}`;
  return `${from}-${to} ${rangeOf(clip)}`;
}

/**
 * Gives a function that makes a video's default keys, which need no escaping in JSON. It takes a `keyRangeOf`, and the
 * JSON of a content and a count if other clips have that range too.
 */
export function keyMaker(identity: string, { scope }: Anchor): (keyRange: string, apart?: string) => string {
  // A link or a whole path means one video, whichever manifest names it.
  const video = quoted(looksLikeUrl(identity) || /^\/[^/]/.test(identity) ? identity : `${scope}/${identity}`);
  const file = basename(identity.includes('?') ? identity.split('?')[0] : identity);
  const stem = basename(file, extname(file))
    .replace(/[^A-Za-z0-9-]+/g, '_')
    .replace(/^[_-]+/, '')
    .slice(0, STEM_LETTERS);
  return (keyRange, apart = '"",0') => {
    const space = keyRange.indexOf(' ');
    const digest = hash('sha256', `[${video},"${keyRange.slice(space + 1)}",${apart}]`);
    return `${stem || 'video'}_${keyRange.slice(0, space)}_${digest.slice(0, HASH_LETTERS)}`;
  };
}

/** Gives a key to each clip that has none. Clips with one range are told apart by their content, and then counted. */
export function fillKeys(identity: string, clips: readonly ListedClip[], anchor: Anchor): void {
  const keyOf = keyMaker(identity, anchor);
  for (const [keyRange, twins] of groupBy(clips, keyRangeOf)) {
    const counts = twins.length > 1 ? new Map<string, number>() : undefined;
    for (const clip of twins) {
      if (clip.key !== '') continue;
      const content = counts ? JSON.stringify([clip.caption, clip.label, clip.meta]) : '';
      const count = counts?.get(content) ?? 0;
      counts?.set(content, count + 1);
      clip.key = keyOf(keyRange, counts && `${quoted(content)},${count}`);
      clip.hasDefaultKey = true;
    }
  }
}

/** For a job that was begun when keys were row numbers: a clip keeps the number that it had, which no other ever gets. */
export function inheritRowNumbers(clips: readonly ListedClip[], earlier: readonly ListedClip[]): void {
  const free = new Set(earlier.filter(({ key }) => /^\d{9,}(_\d{4,})?$/.test(key)));
  const heirs = new Set(clips.filter(({ hasDefaultKey }) => hasDefaultKey));
  const withContent = (clip: ListedClip): string =>
    JSON.stringify([rangeOf(clip), clip.caption, clip.className ?? clip.label, clip.meta]);
  for (const likeness of [withContent, rangeOf]) {
    const alike = groupBy([...free], likeness);
    for (const clip of heirs) {
      const old = alike.get(likeness(clip))?.shift();
      if (!old) continue;
      clip.key = old.key;
      free.delete(old);
      heirs.delete(clip);
    }
  }
}
