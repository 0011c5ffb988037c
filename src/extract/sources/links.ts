// The rule for links in an archive of videos, whether it is read in place or as a stream: a link that is named like a
// video or a sidecar, or that may stand for a folder of videos, must lead to something in the archive.
import { dirname, isAbsolute, join, normalize } from 'node:path';
import { mayBeFolder } from '../../io/fs/find.js';
import { fromBytesText } from '../../tar/format/header.js';

const MAX_HOPS = 40;

const plain = (name: string): string => normalize(name).replace(/\/$/, '');

export const leadsOutside = (target: string): string =>
  `it is a link to ${fromBytesText(target)}, which is not in the archive; pack it again with "tar --dereference"`;

/** The symbolic links of one archive. Names are those of its members. */
export class ArchiveLinks {
  private readonly links = new Map<string, { name: string; target: string }>();
  private readonly folders = new Set<string>();
  /** Only files that are named like folders, so that memory does not grow with a stream's videos. */
  private readonly files = new Set<string>();

  addFile(name: string): void {
    if (mayBeFolder(name)) this.files.add(plain(name));
    for (let path = dirname(plain(name)); !this.folders.has(path); path = dirname(path)) this.folders.add(path);
  }

  addLink(name: string, target: string): void {
    this.links.set(plain(name), { name, target });
  }

  /** The normalized name at the end of a chain of links. Undefined for an absolute path or a circle. */
  follow(name: string): string | undefined {
    let path = plain(name);
    for (let hops = 0; hops < MAX_HOPS; hops++) {
      const target = this.links.get(path)?.target;
      if (target === undefined) return path;
      if (isAbsolute(target)) break;
      path = plain(join(dirname(path), target));
    }
    return undefined;
  }

  /** The links that may stand for a folder which the archive lacks. Those to a folder that it has get a notice. */
  lostFolders(label: string, onNotice?: (message: string) => void): { name: string; target: string }[] {
    return [...this.links.values()].filter(({ name }) => {
      if (!mayBeFolder(name)) return false;
      const end = this.follow(name);
      if (end === undefined) return true;
      if (!this.folders.has(end)) return mayBeFolder(end) && !this.files.has(end);
      onNotice?.(`${label}#${fromBytesText(name)} is a link to a folder in the archive, whose videos are taken once`);
      return false;
    });
  }
}
