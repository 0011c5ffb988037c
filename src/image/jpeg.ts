// The fast way from a plain JPEG to a JPEG, in the addon.
import { type Addon, JPEG_MATRIX } from './addon.js';
import type { Geometry } from './geometry.js';
import { keptPart } from './still-geometry.js';

export class JpegScaler {
  private planes = Buffer.alloc(0);
  private output = Buffer.allocUnsafeSlow(1 << 18);

  constructor(private readonly addon: Addon) {}

  /** Whether all of it decodes without a complaint. */
  isSound(bytes: Buffer): boolean {
    return this.decode(bytes, { width: 1, height: 1, scaled: { width: 1, height: 1 } }) !== undefined;
  }

  /** Undefined if the addon declines the image. The geometry has no borders. */
  scale(bytes: Buffer, geometry: Geometry, quality: number): Buffer | undefined {
    const planes = this.decode(bytes, geometry);
    if (!planes) return undefined;
    const { width, height } = geometry;
    const { kr, kb } = JPEG_MATRIX;
    const frame = [...planes, width, Math.ceil(width / 2), width, height] as const;
    for (;;) {
      const length = this.addon.encodeJpeg(...frame, kr, kb, true, quality, this.output, true);
      if (length > 0) return Buffer.from(this.output.subarray(0, length));
      this.output = Buffer.allocUnsafeSlow(this.output.length * 2);
    }
  }

  private decode(bytes: Buffer, geometry: Geometry): [Buffer, Buffer, Buffer] | undefined {
    const { left, top, width, height } = keptPart(geometry);
    const luma = width * height;
    const chroma = Math.ceil(width / 2) * Math.ceil(height / 2);
    if (this.planes.length < luma + 2 * chroma) this.planes = Buffer.allocUnsafeSlow(luma + 2 * chroma);
    const y = this.planes;
    const cb = this.planes.subarray(luma);
    const cr = this.planes.subarray(luma + chroma);
    const { scaled } = geometry;
    return this.addon.decodeJpeg(bytes, scaled.width, scaled.height, left, top, width, height, y, cb, cr)
      ? [y, cb, cr]
      : undefined;
  }
}
