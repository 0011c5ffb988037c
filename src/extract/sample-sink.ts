// Writes one video's frames as a tar archive of samples.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { BLOCK, headerRoom, padded, toBytesText, writeHeader } from '../tar/header.js';
import { isMetadata } from '../tar/names.js';
import type { FrameSink } from '../video/extractor.js';
import { frameName } from '../video/frame-folder.js';

const ZEROS = Buffer.alloc(2 * BLOCK);

/** The video's name is the key's folder, where readers do not mind dots. `close` adds the end marker. */
export function sampleSink(path: string, video: string, source: string, format: string): FrameSink & { close(): void } {
  const folder = toBytesText(isMetadata(`${video}/`) ? `./${video}` : video);
  let fd = openSync(path, 'w');
  const add = (name: string, data: Buffer): void => {
    const header = Buffer.allocUnsafe(headerRoom(name));
    writeFileSync(fd, header.subarray(0, writeHeader(header, 0, name, data.length)));
    writeFileSync(fd, data);
    writeFileSync(fd, ZEROS.subarray(0, padded(data.length) - data.length));
  };
  return {
    wantsImages: true,
    write({ frame, seconds, width, height }, image): void {
      add(`${folder}/${frameName(frame, format)}`, image!);
      // Hugging Face datasets takes 0 for an integer, and then fails on the next sample's fraction.
      const timestamp = Number.isInteger(seconds) ? seconds.toFixed(1) : seconds;
      const json = `{"source":${JSON.stringify(source)},"video":${JSON.stringify(video)},"frame":${frame},"timestamp":${timestamp},"width":${width},"height":${height}}`;
      add(`${folder}/${frameName(frame, 'json')}`, Buffer.from(json));
    },
    reset(): void {
      const fresh = openSync(path, 'w');
      closeSync(fd);
      fd = fresh;
    },
    close(): void {
      try {
        writeFileSync(fd, ZEROS);
      } finally {
        closeSync(fd);
      }
    },
  };
}
