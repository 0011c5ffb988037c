// Scales and encodes one stored image: in the addon if it is a plain JPEG, and else with sharp.
import { ignoreInputFault } from '../io/faults.js';
import { loadAddon } from './addon.js';
import type { Geometry } from './geometry.js';
import { isSameSize, keptPart, leavesAlone, planStill } from './still-geometry.js';
import { plainJpegSize } from './jpeg-header.js';
import { JpegScaler } from './jpeg.js';
import type { StillSettings } from './settings.js';

const DEFAULT_QUALITY = 95;
const SHARP_NAMES: Record<string, string> = { jpg: 'jpeg', tif: 'tiff', avif: 'heif' };

export class StillConverter {
  private readonly scaler: JpegScaler | undefined;
  private readonly quality: number;

  constructor(private readonly settings: StillSettings) {
    const { addon } = loadAddon();
    this.scaler = addon && new JpegScaler(addon);
    this.quality = settings.quality ?? DEFAULT_QUALITY;
  }

  /** Undefined if the image stays as it is. A fault with the code `UNDECODABLE` says that it is broken. */
  async convert(bytes: Buffer, extension: string): Promise<{ data: Buffer; extension: string } | undefined> {
    const wanted = this.settings.format ?? extension;
    const format = SHARP_NAMES[wanted.toLowerCase()] ?? wanted.toLowerCase();
    let data = format === 'jpeg' ? this.convertPlainJpeg(bytes) : undefined;
    if (!data) {
      const { convertWithSharp } = await import('./sharp.js');
      data = (await convertWithSharp(bytes, format, this.settings, this.quality)) ?? bytes;
    }
    return data === bytes && wanted === extension ? undefined : { data, extension: wanted };
  }

  /** Gives `bytes` itself if it needs no change, and undefined to leave it to sharp. */
  private convertPlainJpeg(bytes: Buffer): Buffer | undefined {
    const size = plainJpegSize(bytes);
    if (!size || !this.scaler) return undefined;
    let geometry: Geometry;
    try {
      geometry = planStill(size, this.settings);
    } catch (error) {
      // The size may come from a broken header, so sharp decides.
      return ignoreInputFault(error);
    }
    if (!isSameSize(keptPart(geometry), geometry)) return undefined;
    if (leavesAlone(geometry, size) && !this.settings.quality) return this.scaler.isSound(bytes) ? bytes : undefined;
    return this.scaler.scale(bytes, geometry, this.quality);
  }
}
