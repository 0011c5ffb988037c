// `ARCHIVE#member`, which is how tables and messages name a video in a tar archive.
import { existsSync, statSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { attempt } from '../../io/errors.js';
import { shownName } from '../../io/redact.js';
import { isShardName } from '../../tar/format/names.js';

export interface MemberName {
  archive: string;
  member: string;
}

function splitWhere(name: string, isArchive: (name: string) => boolean): MemberName | undefined {
  for (let at = name.indexOf('#'); at >= 0 && at < name.length - 1; at = name.indexOf('#', at + 1))
    if (isArchive(name.slice(0, at))) return { archive: name.slice(0, at), member: name.slice(at + 1) };
  return undefined;
}

/** By the name alone. A link's query is no part of the archive's name. */
export const spelledMember = (name: string): MemberName | undefined =>
  splitWhere(name, (archive) => isShardName(/^https?:/i.test(archive) ? archive.split('?')[0] : archive));

/** On a disk, a file that has the whole name wins, and an archive that is there may have any name. */
export function memberOf(name: string): MemberName | undefined {
  if (!name.includes('#') || !isAbsolute(name)) return spelledMember(name);
  if (existsSync(name)) return undefined;
  return splitWhere(name, (archive) => attempt(() => statSync(archive).isFile()) ?? isShardName(archive));
}

/** `shownName` would hide a member's name, as it does any fragment of a link. */
export function shownVideo(name: string): string {
  const found = spelledMember(name);
  return found ? `${shownName(found.archive)}#${found.member}` : shownName(name);
}
