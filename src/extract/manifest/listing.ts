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

/** A video as a listing has it, with what its section must know of it. */
export interface VideoLine {
  text: string;
  clips: number;
  split: string | undefined;
  isMember: boolean;
}

/** Videos are passed on in blocks, since a promise for each would cost more than the work on it. */
export const VIDEOS_AT_ONCE = 256;

export const lineOf = (video: ListedVideo, text = JSON.stringify(video)): VideoLine => ({
  text,
  clips: video.clips.length,
  split: video.split,
  isMember: spelledMember(video.name) !== undefined,
});

export const videoIn = (line: string): ListedVideo => JSON.parse(line) as ListedVideo;

/** Videos that can be read once: parsed, or as lines. */
export class ListedVideos implements AsyncIterable<ListedVideo> {
  constructor(readonly blocks: AsyncIterable<VideoLine[]>) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<ListedVideo> {
    for await (const lines of this.blocks) for (const { text } of lines) yield videoIn(text);
  }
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
export async function* inGroups({ blocks }: ListedVideos, size: number): AsyncGenerator<VideoLine[]> {
  const group: VideoLine[] = [];
  for await (const lines of blocks)
    for (const line of lines) {
      if (group.length > 0 && group[0].split !== line.split) yield group.splice(0);
      if (group.push(line) === size) yield group.splice(0);
    }
  if (group.length > 0) yield group;
}

export const textOfLines = (lines: readonly VideoLine[]): string => [...lines.map(({ text }) => text), ''].join('\n');

export async function writeListing(
  groups: AsyncIterable<(ListedVideo | VideoLine)[]>,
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
      const lines = group.map((video) => ('text' in video ? video : lineOf(video)));
      const text = textOfLines(lines);
      const bytes = Buffer.from(text);
      sections.push({
        offset: writer.length,
        size: bytes.length,
        clips: sumOf(lines, ({ clips }) => clips),
        videos: lines.length,
        hash: shortHash(text),
        split: lines[0].split,
        hasMembers: lines.some(({ isMember }) => isMember) || undefined,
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

export function readLines(path: string, { offset, size, hash }: Section): string[] {
  const text = withFile(path, (fd) => readAt(fd, offset, size)).toString();
  if (shortHash(text) !== hash) throw new Error(`${path} is damaged; run the command again`);
  return text.split('\n').slice(0, -1);
}

export const readListed = (path: string, section: Section): ListedVideo[] => readLines(path, section).map(videoIn);

/** The videos of a section, as they are now. */
export const readSection = (path: string, section: Section): Promise<Video[]> =>
  mapLimited(readListed(path, section), FILE_CONCURRENCY, async ({ id, name, identity, clips }) => ({
    ...(await lookAtListed(id, name)),
    identity,
    clips,
  }));
