// Encodes recordings as AAC or FLAC, with one ffmpeg for them all.
import { rmSync, statSync } from 'node:fs';
import { openRanges } from '../../../io/bytes/ranges.js';
import { urlOf } from '../../decoder.js';
import { bitRateFor, PACKET_SAMPLES, withoutPadding, writeAac } from '../aac.js';
import { type Recording, WAV_HEADER_BYTES } from '../recording.js';
import { LAYOUTS, type PcmShape } from '../track.js';
import type { Sound } from '../types.js';
import { type PipeSoundTools, batchesOf, runFfmpeg, words } from './run.js';

const Flv = { HeaderBytes: 13, TagHeaderBytes: 11, TagEndBytes: 4, Sound: 8 };
const Part = { Config: 0, Packet: 1 };

/** FLV is the plainest container that has the encoder's own config, which for 7.1 differs from release to release. */
function* partsIn(path: string, part: number): Generator<Buffer> {
  const file = openRanges({ path });
  try {
    for (let at = Flv.HeaderBytes; at < file.size;) {
      const length = Flv.TagHeaderBytes + file.read(at, 4).readUIntBE(1, 3);
      const tag = file.read(at, length);
      if (tag[0] === Flv.Sound && tag[Flv.TagHeaderBytes + 1] === part) yield tag.subarray(Flv.TagHeaderBytes + 2);
      at += length + Flv.TagEndBytes;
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
      ? ['flv', `-c:a aac -aac_coder fast -b:a ${bitRateFor(shape)} -f flv`]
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
    const [config] = partsIn(coded, Part.Config);
    const packets = withoutPadding(partsIn(coded, Part.Packet), PACKET_SAMPLES, samples);
    const sound = writeAac(`${path}.aac`, shape, packets, config);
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
