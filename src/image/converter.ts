// Scales and encodes one stored image: in the addon if it is a plain JPEG, and else with sharp.
import { ignoreInputFault } from '../io/faults.js';
import { JPEG_COLOURS, type JpegCoder, jpegCoder, loadAddon } from './addon.js';
import type { Geometry } from './geometry.js';
import { isSameSize, keptPart, leavesAlone, planStill } from './still-geometry.js';
import { mendJpegHeader, plainJpegSize } from './jpeg-header.js';
import type { Converted } from './placement.js';
import type { StillSettings } from './settings.js';

const DEFAULT_QUALITY = 95;
/** The cheapest way to see whether all of an image decodes without a complaint. */
const ONE_PIXEL = { width: 1, height: 1, scaled: { width: 1, height: 1 } };
const SHARP_NAMES: Record<string, string> = { jpg: 'jpeg', tif: 'tiff', avif: 'heif' };

export class StillConverter {
  private readonly addon = loadAddon().addon;
  private readonly coder: JpegCoder | undefined;
  private planes = Buffer.alloc(0);
  private readonly quality: number;

  constructor(private readonly settings: StillSettings) {
    this.quality = settings.quality ?? DEFAULT_QUALITY;
    this.coder = this.addon && jpegCoder(this.addon, this.quality, 1 << 18);
  }

  /** A fault with the code `UNDECODABLE` says that the image is broken. */
  async convert(bytes: Buffer, extension: string): Promise<Converted & { extension: string }> {
    const wanted = this.settings.format ?? extension;
    const format = SHARP_NAMES[wanted.toLowerCase()] ?? wanted.toLowerCase();
    const plain = format === 'jpeg' ? this.convertPlainJpeg(bytes) : undefined;
    if (plain) return { ...plain, extension: wanted };
    const mended = mendJpegHeader(bytes);
    const { data, placement } =
      (format === 'jpeg' && mended !== bytes && this.convertPlainJpeg(mended)) ||
      (await (await import('./sharp.js')).convertWithSharp(mended, format, this.settings, this.quality));
    return { data: data === mended ? bytes : data, placement, extension: wanted };
  }

  /** Undefined to leave it to sharp. */
  private convertPlainJpeg(bytes: Buffer): Converted | undefined {
    const size = plainJpegSize(bytes);
    if (!size || !this.coder) return undefined;
    let geometry: Geometry;
    try {
      geometry = planStill(size, this.settings);
    } catch (error) {
      // The size may come from a broken header, so sharp decides.
      return ignoreInputFault(error);
    }
    if (!isSameSize(keptPart(geometry), geometry)) return undefined;
    const placement = { ...size, orientation: 1, geometry };
    if (leavesAlone(geometry, size) && !this.settings.quality)
      return this.decode(bytes, ONE_PIXEL) && { data: bytes, placement };
    const planes = this.decode(bytes, geometry);
    const strides = [geometry.width, Math.ceil(geometry.width / 2)];
    return planes && { data: Buffer.from(this.coder({ planes, strides }, geometry, JPEG_COLOURS)), placement };
  }

  /** Undefined if the addon declines the image. The geometry has no borders. */
  private decode(bytes: Buffer, geometry: Geometry): [Buffer, Buffer, Buffer] | undefined {
    const { left, top, width, height } = keptPart(geometry);
    const luma = width * height;
    const chroma = Math.ceil(width / 2) * Math.ceil(height / 2);
    if (this.planes.length < luma + 2 * chroma) this.planes = Buffer.allocUnsafeSlow(luma + 2 * chroma);
    const y = this.planes;
    const cb = this.planes.subarray(luma);
    const cr = this.planes.subarray(luma + chroma);
    const { scaled } = geometry;
    return this.addon!.decodeJpeg(bytes, scaled.width, scaled.height, left, top, width, height, y, cb, cr)
      ? [y, cb, cr]
      : undefined;
  }
}
