// Turns one frame's pixels into an image file's bytes.
import type { Addon } from './addon.js';
import { type Conversion, type ImageSettings, MATRICES, type Picture } from './picture.js';

export class ImageEncoder {
  /** Whether `encode` takes RGB, not 4:2:0 planes. */
  readonly wantsRgb: boolean;
  private output = Buffer.allocUnsafeSlow(1 << 20);

  constructor(
    private readonly image: ImageSettings,
    private readonly addon: Addon | undefined,
  ) {
    this.wantsRgb = !addon || image.format !== 'jpg';
  }

  /** The bytes are valid until the next call. */
  encode(pixels: Buffer, conversion: Conversion, source: Picture): Buffer | Promise<Buffer> {
    return this.wantsRgb ? this.encodeRgb(pixels, conversion) : this.encodePlanes(pixels, conversion, source);
  }

  private encodePlanes(planes: Buffer, { width, height, pixels }: Conversion, source: Picture): Buffer {
    const tagged = this.image.matrix === 'auto' ? (source.matrix ?? 'bt601') : this.image.matrix;
    const { kr, kb } = MATRICES[pixels === 'toneMapped' ? 'bt709' : tagged];
    const fullRange = pixels === 'source' ? source.fullRange : pixels === 'full';
    for (;;) {
      const length = this.addon!.encodeJpeg(
        planes,
        width,
        height,
        kr,
        kb,
        fullRange,
        this.image.quality,
        this.output,
        true,
      );
      if (length > 0) return this.output.subarray(0, length);
      this.output = Buffer.allocUnsafeSlow(this.output.length * 2);
    }
  }

  private async encodeRgb(pixels: Buffer, { width, height }: Conversion): Promise<Buffer> {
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
