// One video's images or other files, end to end in a file or several, on their way from a worker to an archive.
import { closeSync, openSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import type { Span } from '../../io/bytes/ranges.js';
import { copyRange, readAt, withFile } from '../../io/fs/files.js';
import { LARGE_MEMBER_BYTES } from '../../tar/batch/batch.js';
import type { BatchBuilder } from '../../tar/batch/builder.js';
import { padded } from '../../tar/format/header.js';
import type { FrameConsumer } from '../../video/consume/consumer.js';
import type { ImageEncoder } from '../../video/consume/encoder.js';

/** Images are gathered here, since the kernel takes one large write for much less than many small ones. */
let block: Buffer | undefined;

/** A worker has one at a time. */
export function spoolWriter(encoder: ImageEncoder, path: string): FrameConsumer<{ bytes: number; sizes: number[] }> {
  const gathered = (block ??= Buffer.allocUnsafeSlow(1 << 20));
  const fd = openSync(path, 'w');
  const sizes: number[] = [];
  let filled = 0;
  const images = encoder.consumer((_, image) => {
    sizes.push(image.length);
    for (let at = 0; at < image.length; filled %= gathered.length) {
      const count = image.copy(gathered, filled, at);
      at += count;
      if ((filled += count) === gathered.length) writeFileSync(fd, gathered);
    }
  });
  return {
    ...images,
    async finish() {
      try {
        writeFileSync(fd, gathered.subarray(0, filled));
      } finally {
        closeSync(fd);
      }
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
  /** Where each image is. */
  private readonly spans: Span[];
  private open: { path: string; fd: number } | undefined;

  constructor(files: readonly string[], sizes: readonly number[]) {
    const lengths = files.slice(0, -1).map((path) => statSync(path).size);
    let [file, end] = [0, 0];
    this.spans = sizes.map((size) => {
      while (end === lengths[file]) [file, end] = [file + 1, 0];
      if (end + size > lengths[file]) throw cutShort(files[file]);
      return { path: files[file], offset: (end += size) - size, size };
    });
  }

  /** Adds an image as a member. */
  copyTo(builder: BatchBuilder, name: string, image: number): void {
    const { path, offset, size } = this.spans[image];
    builder.addHeader(name, size);
    if (size > LARGE_MEMBER_BYTES) return builder.addReference({ path, offset, size });
    if (this.open?.path !== path) this.close();
    this.open ??= { path, fd: openSync(path, 'r') };
    if (readAt(this.open.fd, offset, size, builder.reserve(padded(size)).fill(0, size)).length < size)
      throw cutShort(path);
  }

  close(): void {
    if (this.open) closeSync(this.open.fd);
    this.open = undefined;
  }
}

const cutShort = (path: string): Error => new Error(`the temporary file ${path} is cut short`);

export function removeSpools(files: readonly string[]): void {
  for (const path of files) rmSync(path, { force: true });
}
