// Encodes frames as image files.
import { type Addon, type JpegCoder, jpegCoder } from '../../image/addon.js';
import { andThen } from '../at-once.js';
import type { ImageTarget } from '../convert/conversion.js';
import type { Pixels } from '../decoder.js';
import { type ImageSettings, MATRICES, type Picture } from '../convert/picture.js';
import type { FrameConsumer, FrameFacts } from './consumer.js';

export class ImageEncoder {
  readonly target: ImageTarget;
  private readonly coder: JpegCoder | undefined;

  constructor(
    private readonly image: ImageSettings,
    readonly addon: Addon | undefined,
  ) {
    this.coder = addon && jpegCoder(addon, image.quality, 1 << 20);
    this.target = { image, wantsRgb: !addon || image.format !== 'jpg' };
  }

  /** A consumer that gives each frame's image to `write`, which must copy it to keep it. */
  consumer(write: (facts: FrameFacts, image: Buffer) => void): FrameConsumer<{ bytes: number }> {
    let bytes = 0;
    return {
      target: this.target,
      take: ({ frame, seconds, width, height, picture, pixels }) =>
        andThen(this.encode(pixels, picture), (image) => {
          write({ frame, seconds, width, height }, image);
          bytes += image.length;
        }),
      finish: () => ({ bytes }),
    };
  }

  /** The bytes are valid until the next call. */
  encode(pixels: Pixels, source: Picture): Buffer | Promise<Buffer> {
    return this.target.wantsRgb ? this.encodeRgb(pixels) : this.encodePlanes(pixels, source);
  }

  private encodePlanes(frame: Pixels, source: Picture): Buffer {
    const { conversion } = frame;
    const { pixels } = conversion;
    const tagged = this.image.matrix === 'auto' ? (source.matrix ?? 'bt601') : this.image.matrix;
    const { kr, kb } = MATRICES[pixels === 'toneMapped' ? 'bt709' : tagged];
    const fullRange = pixels === 'source' ? source.fullRange : pixels === 'full';
    return this.coder!(frame, conversion, { kr, kb, fullRange });
  }

  private async encodeRgb({ conversion, planes: [rows], strides: [stride] }: Pixels): Promise<Buffer> {
    const { width, height } = conversion;
    const rowBytes = 3 * width;
    const pixels = stride === rowBytes ? rows.subarray(0, rowBytes * height) : Buffer.allocUnsafe(rowBytes * height);
    for (let row = 0; stride !== rowBytes && row < height; row++)
      pixels.set(rows.subarray(row * stride, row * stride + rowBytes), row * rowBytes);
    const { default: sharp } = await import('sharp');
    sharp.cache(false);
    sharp.concurrency(1);
    const picture = sharp(pixels, { raw: { width, height, channels: 3 }, limitInputPixels: false });
    const { format, quality } = this.image;
    if (format === 'png') return picture.png({ compressionLevel: 3, adaptiveFiltering: true }).toBuffer();
    if (format === 'webp') return picture.webp({ quality }).toBuffer();
    return picture.jpeg({ quality, chromaSubsampling: '4:2:0', optimiseCoding: false }).toBuffer();
  }
}
