// One video's images or other files, end to end in a file, on their way from a worker to an archive.
import { closeSync, openSync, truncateSync, writeFileSync } from 'node:fs';
import { copyRange, readAt, withFile } from '../../io/fs/files.js';
import { LARGE_MEMBER_BYTES } from '../../tar/batch/batch.js';
import type { BatchBuilder } from '../../tar/batch/builder.js';
import { padded } from '../../tar/format/header.js';
import type { FrameConsumer } from '../../video/consume/consumer.js';
import type { ImageEncoder } from '../../video/consume/encoder.js';

export function spoolWriter(encoder: ImageEncoder, path: string): FrameConsumer<{ bytes: number; sizes: number[] }> {
  const fd = openSync(path, 'w');
  const sizes: number[] = [];
  const images = encoder.consumer((_, image) => {
    writeFileSync(fd, image);
    sizes.push(image.length);
  });
  return {
    ...images,
    async finish() {
      closeSync(fd);
      return { ...(await images.finish()), sizes };
    },
    abort: () => closeSync(fd),
  };
}

/** `spoolBytes` is where the files go, since a worker that died may have left some behind that. */
export function appendToSpool(
  spool: string,
  spoolBytes: number,
  files: readonly { path: string; bytes: number }[],
  onProgress: () => void,
): void {
  truncateSync(spool, spoolBytes);
  for (const { path, bytes } of files) {
    withFile(spool, (to) => withFile(path, (from) => copyRange(from, 0, bytes, to)), 'a');
    onProgress();
  }
}

/** Reads a spool back. The caller must close it. */
export class Spool {
  private readonly fd: number;
  private readonly offsets: number[];

  constructor(
    private readonly path: string,
    private readonly sizes: readonly number[],
  ) {
    let end = 0;
    this.offsets = sizes.map((size) => (end += size) - size);
    this.fd = openSync(path, 'r');
  }

  /** Adds an image as a member, and gives its size. */
  copyTo(builder: BatchBuilder, name: string, image: number): number {
    const offset = this.offsets[image];
    const size = this.sizes[image];
    builder.addHeader(name, size);
    if (size > LARGE_MEMBER_BYTES) builder.addReference({ path: this.path, offset, size });
    else if (readAt(this.fd, offset, size, builder.reserve(padded(size)).fill(0, size)).length < size)
      throw new Error(`the temporary file ${this.path} is cut short`);
    return size;
  }

  close(): void {
    closeSync(this.fd);
  }
}
