// One video's images, end to end in a file, on their way from a worker to an archive.
import { closeSync, ftruncateSync, openSync, writeFileSync } from 'node:fs';
import { readAt } from '../../io/fs/files.js';
import { LARGE_MEMBER_BYTES } from '../../tar/batch/batch.js';
import type { BatchBuilder } from '../../tar/batch/builder.js';
import { padded } from '../../tar/format/header.js';
import type { FrameSink } from '../../video/extractor.js';

export function spoolSink(path: string): FrameSink & { sizes: number[]; close(): void } {
  const fd = openSync(path, 'a');
  ftruncateSync(fd);
  const sizes: number[] = [];
  return {
    wantsImages: true,
    sizes,
    write(_, image): void {
      writeFileSync(fd, image!);
      sizes.push(image!.length);
    },
    reset(): void {
      ftruncateSync(fd);
      sizes.length = 0;
    },
    close: () => closeSync(fd),
  };
}

/** Its maker must close it. */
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
    const [offset, size] = [this.offsets[image], this.sizes[image]];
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
