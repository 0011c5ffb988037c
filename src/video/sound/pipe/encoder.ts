// Encodes recordings as AAC or FLAC, with one ffmpeg for them all.
import { rmSync, statSync } from 'node:fs';
import { openRanges } from '../../../io/bytes/ranges.js';
import { urlOf } from '../../decoder.js';
import { bitRateFor, PACKET_SAMPLES, withoutPadding, writeAac } from '../aac.js';
import { type Recording, WAV_HEADER_BYTES } from '../recording.js';
import { LAYOUTS, type PcmShape } from '../track.js';
import type { Sound } from '../types.js';
import { type PipeSoundTools, batchesOf, runFfmpeg, words } from './run.js';

const ADTS_HEADER_BYTES = 7;

function* packetsIn(path: string): Generator<Buffer> {
  const file = openRanges({ path });
  try {
    for (let at = 0; at < file.size;) {
      const length = (file.read(at, ADTS_HEADER_BYTES).readUIntBE(3, 3) >> 5) & 0x1fff;
      yield file.read(at + ADTS_HEADER_BYTES, length - ADTS_HEADER_BYTES);
      at += length;
    }
  } finally {
    file.close();
  }
}

async function encodeTogether(
  tools: PipeSoundTools,
  recordings: readonly Recording[],
  shape: PcmShape,
  codec: 'aac' | 'flac',
): Promise<Sound[]> {
  const { rate, channels } = shape;
  const input = words(`-skip_initial_bytes ${WAV_HEADER_BYTES} -f s16le -ar ${rate} -ac ${channels} -i`);
  // ffmpeg would take three channels for 2.1, and mix them.
  const naming = `channelmap=map=${[...Array(channels).keys()].join('|')}:channel_layout=${LAYOUTS[channels]!.name}`;
  const [ending, coder] =
    codec === 'aac'
      ? ['adts', `-c:a aac -aac_coder fast -b:a ${bitRateFor(shape)} -f adts`]
      : ['flac', '-c:a flac -sample_fmt s16 -metadata_header_padding 0 -f flac'];
  const said = await runFfmpeg(tools, [
    ...words('-progress pipe:1'), // keeps the stall timer from running out
    ...recordings.flatMap(({ path }) => [...input, urlOf(path)]),
    ...recordings.flatMap(({ path }, i) => [
      ...words(`-map ${i}:0 -af ${naming} -bitexact -threads 1 ${coder}`),
      urlOf(`${path}.${ending}`),
    ]),
  ]);
  if (said) throw new Error(`ffmpeg cannot encode sound: ${said}`);
  return recordings.map(({ path, samples }) => {
    const coded = `${path}.${ending}`;
    if (codec === 'flac') return { path: coded, bytes: statSync(coded).size, rate, channels };
    const sound = writeAac(`${path}.aac`, shape, withoutPadding(packetsIn(coded), PACKET_SAMPLES, samples));
    rmSync(coded);
    return sound;
  });
}

export async function encodeAll(
  tools: PipeSoundTools,
  recordings: readonly Recording[],
  shape: PcmShape,
  codec: 'aac' | 'flac',
): Promise<Sound[]> {
  const sounds: Sound[] = [];
  for (const batch of batchesOf(recordings)) sounds.push(...(await encodeTogether(tools, batch, shape, codec)));
  return sounds;
}
