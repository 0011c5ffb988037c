// A manifest as tasks read it: a file with a line for each video, named for its content.
import { chmodSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { readAt, rename, withFile } from '../../io/fs/files.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { ownTemporary } from '../../io/fs/temp-folder.js';
import { shortHash } from '../../job/store/folder.js';
import { mayHoldSecrets } from '../../job/store/format.js';
import { type ListedVideo, lookAtVideo, type Video } from '../sources/video.js';

/** The lines of one group of videos. */
export interface Section {
  offset: number;
  size: number;
  clips: number;
  hash: string;
}

/** `file` is the listing's name in `folder`. */
export async function writeListing(
  videos: AsyncIterable<ListedVideo>,
  videosPerSection: number,
  folder: string,
  signal: AbortSignal | undefined,
): Promise<{ file: string; videos: number; sections: Section[] }> {
  mkdirSync(folder, { recursive: true });
  const temporary = ownTemporary(folder, 'listing');
  const writer = new BufferedWriter(await openPlainFile(temporary, true), signal);
  const sections: Section[] = [];
  let group: ListedVideo[] = [];
  let count = 0;
  let isPrivate = false;
  const endSection = async (): Promise<void> => {
    const text = group.map((video) => `${JSON.stringify(video)}\n`).join('');
    const bytes = Buffer.from(text);
    const clips = group.reduce((sum, video) => sum + video.clips.length, 0);
    if (!isPrivate && (isPrivate = group.some(({ name }) => mayHoldSecrets(name)))) chmodSync(temporary, 0o600);
    sections.push({ offset: writer.length, size: bytes.length, clips, hash: shortHash(text) });
    group = [];
    await writer.write(bytes);
  };
  try {
    for await (const video of videos) {
      count++;
      if (group.push(video) === videosPerSection) await endSection();
    }
    if (group.length > 0) await endSection();
    await writer.commit();
    const file = `${shortHash(sections.map(({ hash }) => hash).join())}.jsonl`;
    rename(temporary, join(folder, file));
    return { file, videos: count, sections };
  } catch (error) {
    await writer.abort();
    rmSync(temporary, { force: true });
    throw error;
  }
}

/** The videos of a section, as they are now. */
export function readSection(path: string, { offset, size, hash }: Section): Promise<Video[]> {
  const text = withFile(path, (fd) => readAt(fd, offset, size)).toString();
  if (shortHash(text) !== hash) throw new Error(`${path} is damaged; run the command again`);
  return mapLimited(text.split('\n').slice(0, -1), FILE_CONCURRENCY, async (line) => {
    const { id, name, clips } = JSON.parse(line) as ListedVideo;
    return { ...(await lookAtVideo(id, name)), clips };
  });
}
