// From a row's cells to the name of its video.
import { posix, resolve } from 'node:path';
import { below } from '../../io/locations/index.js';
import { looksLikeUrl } from '../../io/redact.js';
import { COLUMN_PLACEHOLDER } from '../../options/commands/clips.js';
import { memberOf, spelledMember } from '../sources/member-names.js';
import { single } from './cells.js';

export const columnsInTemplate = (template = ''): string[] =>
  [...template.matchAll(COLUMN_PLACEHOLDER)].map(([, name]) => name);

/** As Python formats it, which is what named the files: an exact half goes to the even digit. */
function toFixed(value: number, digits: number): string {
  const isHalf = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  const cut = value.toFixed(digits + 1).replace(/\.?5$/, '');
  return isHalf && Number(cut.at(-1)) % 2 === 0 ? cut : value.toFixed(digits);
}

function formatNumber(text: string, name: string, format: string): string {
  if (format === 'd') {
    if (!/^\d+(\.0*)?$/.test(text)) throw new Error(`its ${name} "${text}" is no whole number`);
    return String(BigInt(text.split('.')[0]));
  }
  if (!/^(\d+\.?\d*|\.\d+|\d+,(\d\d?|\d{4,}))(e[+-]?\d\d?)?$/i.test(text))
    throw new Error(`its ${name} "${text}" is no number from 0 up`);
  return toFixed(Number(text.replace(',', '.')), Number(format.slice(1, -1)));
}

/** `cells` has a cell for each placeholder, in their order. */
export function fillTemplate(template: string, cells: readonly unknown[]): string {
  let place = 0;
  return template.replace(COLUMN_PLACEHOLDER, (_, name: string, width?: string, format?: string) => {
    const text = single(cells[place++], name).trim();
    if (text === '') throw new Error(`it has no ${name}`);
    return format === undefined ? text : formatNumber(text, name, format).padStart(Number(width ?? 0), '0');
  });
}

/** A bucket takes `..` for part of a key. Any other key stays as it is, even with `//` in it. */
function withoutParents(name: string): string {
  if (!name.includes('../')) return name;
  const [, bucket, key] = /^(s3:\/\/[^/]+\/)((?:.*\/)?\.\.\/.*)$/is.exec(name) ?? [];
  if (key === undefined) return name;
  const plain = posix.normalize(key);
  if (plain.startsWith('../')) throw new Error(`its video's path leads out of ${bucket}`);
  return bucket + plain;
}

function locateVideo(given: string, root: string): string {
  const found = spelledMember(given);
  // A member's name is no part of a URL, so nothing in it is escaped or resolved.
  if (found && [root, given].some(looksLikeUrl) && !given.includes('\0'))
    return `${locateVideo(found.archive, root)}#${found.member}`;
  const name = given.replace(/^file:\/\//i, '');
  if (/^(https?|s3|hf):\/\//i.test(name)) return withoutParents(name);
  if (looksLikeUrl(name) || name.includes('\0')) throw new Error(`its video is no path, and no http, s3 or hf URL`);
  if (!looksLikeUrl(root) || name.startsWith('/')) return resolve(root, name);
  const path = name.replace(/^(\.\/)+/, '');
  return withoutParents(below(root, /^http/i.test(root) ? path.split('/').map(encodeURIComponent).join('/') : path));
}

/** Whether a path has no empty part, no `.` and no `..`, so that `resolve` and `relative` need not look at its parts. */
export const isNormalPath = (path: string): boolean => !/\/\/|(^|\/)\.\.?(\/|$)|\/$/.test(path);

/** Gives a function that reads a cell as a URL or a path, and never as a command. */
export function locatorFrom(root: string): (given: string) => string {
  if (looksLikeUrl(root)) return (given) => locateVideo(given, root);
  const folder = resolve(root).replace(/\/?$/, '/');
  return (given) => {
    if (given.includes('\0') || !isNormalPath(given)) return locateVideo(given, root);
    return given.startsWith('/') ? given : folder + given;
  };
}

/** The name of the folder that the video lies in. */
export function folderNameOf(name: string): string {
  const member = memberOf(name)?.member;
  const path =
    member !== undefined
      ? posix.join('/', member)
      : /^https?:/i.test(name)
        ? decodeURIComponent(new URL(name).pathname)
        : name.replace(/^\w+:\/\/[^/]*/, '');
  const folder = posix.basename(posix.dirname(path));
  if (folder === '') throw new Error('its video lies in no folder, which --label-from-folder needs');
  return folder;
}
