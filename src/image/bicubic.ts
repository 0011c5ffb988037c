// Scales frames with an antialiased bicubic filter (Catmull-Rom, as Pillow's), and crops or pads them.
import type { Geometry, Size } from './geometry.js';
import { borders, keptPart } from './still-geometry.js';

type Values = Uint8Array | Uint16Array;

/** The inputs that make one output, from `first` on. */
interface Taps {
  first: number;
  weights: Float32Array;
}

const cubic = (x: number): number =>
  x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;

function tapsOf(inputs: number, outputs: number, from: number, length: number): Taps[] {
  const step = inputs / outputs;
  const reach = Math.max(1, step);
  return Array.from({ length }, (_, i) => {
    const centre = (from + i + 0.5) * step;
    const first = Math.max(0, Math.round(centre - 2 * reach));
    const weights = new Float32Array(Math.min(inputs, Math.round(centre + 2 * reach)) - first).map((_zero, k) =>
      cubic(Math.abs(first + k + 0.5 - centre) / reach),
    );
    const total = weights.reduce((a, b) => a + b);
    return { first, weights: weights.map((weight) => weight / total) };
  });
}

/** Blends rows into `line`. With alpha, colours are weighted by it, so that those of unseen pixels do not show. */
function blendRows(values: Values, start: number, weights: Float32Array, hasAlpha: boolean, line: Float32Array): void {
  line.fill(0);
  for (let k = 0, at = start; k < weights.length; k++) {
    const weight = weights[k];
    if (!hasAlpha) for (let i = 0; i < line.length; i++) line[i] += weight * values[at++];
    else
      for (let i = 0; i < line.length; i += 4, at += 4) {
        const alpha = weight * values[at + 3];
        for (let channel = 0; channel < 3; channel++) line[i + channel] += alpha * values[at + channel];
        line[i + 3] += alpha;
      }
  }
}

function blendColumns(line: Float32Array, columns: Taps[], channels: number, out: Values, start: number): void {
  const most = 256 ** out.BYTES_PER_ELEMENT - 1;
  const rounded = (value: number): number => (value >= most ? most : value > 0 ? (value + 0.5) | 0 : 0);
  for (let x = 0, to = start; x < columns.length; x++, to += channels) {
    const { first, weights } = columns[x];
    let red = 0;
    let green = 0;
    let blue = 0;
    let alpha = 0;
    for (let k = 0, at = first * channels; k < weights.length; k++, at += channels) {
      const weight = weights[k];
      red += weight * line[at];
      if (channels === 1) continue;
      green += weight * line[at + 1];
      blue += weight * line[at + 2];
      if (channels === 4) alpha += weight * line[at + 3];
    }
    const scale = channels < 4 ? 1 : alpha > 0 ? 1 / alpha : 0;
    out[to] = rounded(red * scale);
    if (channels === 1) continue;
    out[to + 1] = rounded(green * scale);
    out[to + 2] = rounded(blue * scale);
    if (channels === 4) out[to + 3] = rounded(alpha);
  }
}

/** The frames lie one after another, with 1, 3 or 4 channels. Borders are black. */
export function resample(
  values: Uint8Array | Uint16Array,
  { width, height, channels, frames }: Size & { channels: number; frames: number },
  geometry: Geometry,
): Values {
  const kept = keptPart(geometry);
  const border = borders(geometry);
  const columns = tapsOf(width, geometry.scaled.width, kept.left, kept.width);
  const rows = tapsOf(height, geometry.scaled.height, kept.top, kept.height);
  const length = frames * geometry.height * geometry.width * channels;
  const out = values instanceof Uint16Array ? new Uint16Array(length) : new Uint8Array(length);
  const hasAlpha = channels === 4;
  if (hasAlpha) for (let at = 3; at < length; at += 4) out[at] = 0xffff;
  const line = new Float32Array(width * channels);
  for (let frame = 0; frame < frames; frame++)
    for (const [y, { first, weights }] of rows.entries()) {
      blendRows(values, (frame * height + first) * line.length, weights, hasAlpha, line);
      const row = frame * geometry.height + border.top + y;
      blendColumns(line, columns, channels, out, (row * geometry.width + border.left) * channels);
    }
  return out;
}
