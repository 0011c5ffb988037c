// Whether the encoder that is asked for is there.
import { RefusedError } from '../../io/errors.js';
import type { DecoderChoice } from '../decoder.js';
import { hasEncoder } from '../ffmpeg.js';
import { loadLibav } from '../libav/binding.js';
import { ENCODERS } from './encoder.js';
import type { Encoding } from './types.js';

export async function refuseMissingEncoder(decoder: DecoderChoice, { codec }: Encoding): Promise<void> {
  const name = ENCODERS[codec];
  if (decoder.name === 'ffmpeg' && !(await hasEncoder(decoder.ffmpeg, name)))
    throw new RefusedError(
      `${decoder.ffmpeg.path} has no ${name} encoder; choose another --codec, or another --ffmpeg`,
    );
  if (decoder.name === 'libav' && !loadLibav().av?.Codec.findEncoderByName(name))
    throw new RefusedError(`libav has no ${name} encoder here; choose another --codec, or --decoder ffmpeg`);
}
