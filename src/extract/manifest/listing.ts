// A manifest as tasks read it: a file with a line for each video, named for its content.
import { chmodSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { readAt, rename, withFile } from '../../io/fs/files.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { ownTemporary } from '../../io/fs/temp-folder.js';
import { sumOf } from '../../io/lists.js';
import { shownName } from '../../io/redact.js';
import { shortHash } from '../../job/store/folder.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import { spelledMember } from '../sources/member-names.js';
import { lookAtListed } from '../sources/members.js';
import type { ListedVideo, Video } from '../sources/video.js';

/** The lines of one group of videos. */
export interface Section {
  offset: number;
  size: number;
  clips: number;
  /** Format 1 did not count them. */
  videos?: number;
  split?: string;
  hash: string;
  /** Set if any of its videos is in an archive. */
  hasMembers?: true;
}

export interface Listing {
  /** Its name in its folder. */
  file: string;
  videos: number;
  sections: Section[];
}

/** A hash of all that goes into a group's samples. It leaves out the rows' numbers and the links' signatures. */
export const contentOf = (videos: readonly ListedVideo[]): string =>
  shortHash(
    JSON.stringify(
      videos.map(({ id, name, identity, clips }) => [
        id,
        shownName(name),
        identity,
        clips.map(({ key, start, end, caption, label, className, meta, startFrame, endFrame, clampsEnd }) => [
          key,
          start,
          end,
          caption,
          label,
          className,
          meta,
          ...((startFrame ?? endFrame ?? clampsEnd) === undefined ? [] : [startFrame, endFrame, clampsEnd]),
        ]),
      ]),
    ),
  );

/** A group has videos of one split. */
export async function* inGroups(videos: AsyncIterable<ListedVideo>, size: number): AsyncGenerator<ListedVideo[]> {
  let group: ListedVideo[] = [];
  for await (const video of videos) {
    if (group.length > 0 && group[0].split !== video.split) yield group.splice(0);
    if (group.push(video) < size) continue;
    yield group;
    group = [];
  }
  if (group.length > 0) yield group;
}

export async function writeListing(
  groups: AsyncIterable<ListedVideo[]>,
  folder: string,
  signal: AbortSignal | undefined,
): Promise<Listing> {
  mkdirSync(folder, { recursive: true });
  const temporary = ownTemporary(folder, 'listing');
  const writer = new BufferedWriter(await openPlainFile(temporary, true), signal);
  const sections: Section[] = [];
  try {
    chmodSync(temporary, PRIVATE_MODE);
    for await (const group of groups) {
      const text = group.map((video) => `${JSON.stringify(video)}\n`).join('');
      const bytes = Buffer.from(text);
      const clips = sumOf(group, (video) => video.clips.length);
      sections.push({
        offset: writer.length,
        size: bytes.length,
        clips,
        videos: group.length,
        hash: shortHash(text),
        split: group[0].split,
        hasMembers: group.some(({ name }) => spelledMember(name)) || undefined,
      });
      await writer.write(bytes);
    }
    await writer.commit();
    const file = `${shortHash(sections.map(({ hash }) => hash).join())}.jsonl`;
    rename(temporary, join(folder, file));
    return { file, videos: sumOf(sections, ({ videos }) => videos!), sections };
  } catch (error) {
    await writer.abort();
    rmSync(temporary, { force: true });
    throw error;
  }
}

export function readListed(path: string, { offset, size, hash }: Section): ListedVideo[] {
  const text = withFile(path, (fd) => readAt(fd, offset, size)).toString();
  if (shortHash(text) !== hash) throw new Error(`${path} is damaged; run the command again`);
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line) as ListedVideo);
}

/** The videos of a section, as they are now. */
export const readSection = (path: string, section: Section): Promise<Video[]> =>
  mapLimited(readListed(path, section), FILE_CONCURRENCY, async ({ id, name, identity, clips }) => ({
    ...(await lookAtListed(id, name)),
    identity,
    clips,
  }));
