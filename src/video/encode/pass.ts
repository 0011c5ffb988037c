// Hands the frames of one pass over a video to the encoders of the segments that have them.
import type { StatedColours } from '../container/mp4-mux.js';
import type { Conversion } from '../convert/conversion.js';
import type { Picture } from '../convert/picture.js';
import type { Decoder, Frame } from '../decoder.js';
import type { VideoEncoder } from './encoder.js';
import type { Segment } from './plan.js';
import type { Encoding } from './types.js';

const MATRIX_NUMBERS = { bt709: 1, fcc: 4, bt601: 6, smpte240m: 7, bt2020: 9 };
const TRANSFER_NUMBERS = { sdr: 1, smpte2084: 16, 'arib-std-b67': 18 };

/** The source's matrix is kept. Its primaries are taken for those of sRGB, as in an image, unless it is BT.2020. */
export function coloursOf(
  { hdr }: Picture,
  { toneMaps, matrix }: Pick<Conversion, 'toneMaps' | 'matrix'>,
): StatedColours {
  if (toneMaps) return { primaries: 1, transfer: 1, matrix: 1 };
  return {
    primaries: matrix === 'bt2020' ? 9 : 1,
    transfer: TRANSFER_NUMBERS[hdr ?? 'sdr'],
    matrix: MATRIX_NUMBERS[matrix!],
  };
}

export class Pass {
  /** How the first frame was converted. */
  conversion: Conversion | undefined;
  private readonly open = new Set<{ frames: number[]; taken: number; encoder: VideoEncoder }>();
  private started = 0;

  /** `segments` are in the order of their first frames. `picture` is the video's first. */
  constructor(
    private readonly segments: readonly Segment[],
    private readonly picture: Picture,
    private readonly encoding: Encoding,
    private readonly decoder: Decoder,
  ) {}

  async take(frame: number, decoded: Frame): Promise<void> {
    const { segments, open, encoding } = this;
    const pixels = await decoded.pixels();
    this.conversion ??= pixels.conversion;
    while (segments[this.started]?.frames[0] === frame) {
      const { frames, ...task } = segments[this.started++];
      const colours = coloursOf(this.picture, this.conversion);
      open.add({ frames, taken: 0, encoder: this.decoder.startEncoder({ ...task, encoding, colours }) });
    }
    for (const each of open) {
      for (; each.frames[each.taken] === frame; each.taken++) await each.encoder.write(pixels);
      if (each.taken < each.frames.length) continue;
      await each.encoder.finish();
      open.delete(each);
      await each.encoder.close();
    }
  }

  /** `decode` must call `take` with each frame, in order. */
  async run(decode: () => Promise<void>): Promise<void> {
    try {
      await decode();
      if (this.open.size > 0 || this.started < this.segments.length)
        throw new Error('a clip did not get all its frames');
    } finally {
      for (const { encoder } of this.open) await encoder.close();
    }
  }
}
