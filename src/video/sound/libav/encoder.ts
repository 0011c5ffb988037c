// Encodes a recording as AAC or FLAC.
import { closeSync, fstatSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { readAt, withFile } from '../../../io/fs/files.js';
import { allocated, type AvFrame, type AvPacket, check, type Libav, loadLibav } from '../../libav/binding.js';
import { NEW_EXTRADATA } from '../../libav/handles.js';
import { bitRateFor, PACKET_SAMPLES, withoutPadding, writeAac } from '../aac.js';
import { type Recording, WAV_HEADER_BYTES } from '../recording.js';
import { LAYOUTS, type PcmShape } from '../track.js';
import type { Sound, SoundTools } from '../types.js';

const SampleFormat = { Int16: 1, FloatPlanes: 8 };
const NATIVE_ORDER = 1;
const SEARCH_CHILDREN = 1;
const GLOBAL_HEADER = 1 << 22;
/** The signature, and the head of a STREAMINFO block that is the last. */
const FLAC_START = Buffer.from('fLaC\x80\0\0\x22', 'latin1');

interface Coder {
  name: string;
  format: number;
  options: Record<string, string>;
}

/** FDK takes 0.4 times as long as libav's own fast coder, and 0.25 times as long as its default. */
const FDK = {
  name: 'libfdk_aac',
  format: SampleFormat.Int16,
  options: { afterburner: '0' },
  delay: 2 * PACKET_SAMPLES,
};
const AAC = { name: 'aac', format: SampleFormat.FloatPlanes, options: { aac_coder: 'fast' }, delay: PACKET_SAMPLES };
const FLAC = { name: 'flac', format: SampleFormat.Int16, options: {} };

function fill(frame: AvFrame, pcm: Buffer, format: number, channels: number): void {
  if (format === SampleFormat.Int16) return void pcm.copy(frame.data![0]);
  const samples = new Int16Array(pcm.buffer, pcm.byteOffset, pcm.length / 2);
  for (const [channel, { buffer, byteOffset }] of frame.extendedData!.slice(0, channels).entries()) {
    const plane = new Float32Array(buffer, byteOffset, samples.length / channels);
    for (let i = 0; i < plane.length; i++) plane[i] = samples[i * channels + channel] / 32_768;
  }
}

/** Each packet is valid until the next. */
function* encode(av: Libav, coder: Coder, recording: Recording, shape: PcmShape): Generator<AvPacket> {
  const { rate: sampleRate, channels } = shape;
  const { format } = coder;
  const channelLayout = { order: NATIVE_ORDER, nbChannels: channels, mask: LAYOUTS[channels]!.mask };
  const fd = openSync(recording.path, 'r');
  const context = new av.CodecContext();
  const frame = allocated(new av.Frame());
  const packet = allocated(new av.Packet());
  try {
    const codec = av.Codec.findEncoderByName(coder.name);
    context.allocContext3(codec);
    Object.assign(context, { sampleRate, channelLayout, sampleFormat: format, flags: GLOBAL_HEADER, threadCount: 1 });
    Object.assign(context, { timeBase: { num: 1, den: sampleRate }, bitRate: BigInt(bitRateFor(shape)) });
    for (const [name, value] of Object.entries(coder.options)) av.Option.set(context, name, value, SEARCH_CHILDREN);
    check(av, context.open2Sync(codec, null), `start ${coder.name}`);
    const { frameSize } = context;
    const block = Buffer.allocUnsafeSlow(frameSize * channels * 2);
    for (let at = 0, hasFrame = true; hasFrame; at += frameSize, frame.unref()) {
      hasFrame = at < recording.samples;
      if (hasFrame) {
        const pcm = readAt(fd, WAV_HEADER_BYTES + at * channels * 2, block.length, block);
        Object.assign(frame, {
          format,
          sampleRate,
          channelLayout,
          nbSamples: pcm.length / channels / 2,
          pts: BigInt(at),
        });
        check(av, frame.getBuffer(0), 'hold sound');
        fill(frame, pcm, format, channels);
      }
      check(av, context.sendFrameSync(hasFrame ? frame : null), 'encode sound');
      while (context.receivePacketSync(packet) >= 0) yield packet;
    }
  } finally {
    for (const handle of [frame, packet]) handle.free();
    context.freeContext();
    closeSync(fd);
  }
}

function encodeAac(av: Libav, recording: Recording, shape: PcmShape, onProgress: () => void): Sound {
  const coder = shape.channels <= 6 && av.Codec.findEncoderByName(FDK.name) ? FDK : AAC;
  function* packets(): Generator<Uint8Array> {
    for (const packet of encode(av, coder, recording, shape)) {
      onProgress();
      yield packet.data!;
    }
  }
  return writeAac(`${recording.path}.aac`, shape, withoutPadding(packets(), coder.delay, recording.samples));
}

function encodeFlac(av: Libav, recording: Recording, shape: PcmShape, onProgress: () => void): Sound {
  const path = `${recording.path}.flac`;
  const write = (fd: number): number => {
    writeFileSync(fd, Buffer.concat([FLAC_START], FLAC_START.length + FLAC_START.at(-1)!));
    let info: Buffer | null = null;
    for (const packet of encode(av, FLAC, recording, shape)) {
      onProgress();
      if (packet.size > 0) writeFileSync(fd, packet.data!);
      info = packet.getSideData(NEW_EXTRADATA as never) ?? info; // the last packet has the length and the checksum
    }
    if (!info) throw new Error('the FLAC encoder gave no header');
    writeSync(fd, info, 0, info.length, FLAC_START.length);
    return fstatSync(fd).size;
  };
  return { path, bytes: withFile(path, write, 'w'), rate: shape.rate, channels: shape.channels };
}

export async function encodeAll(
  { onProgress }: SoundTools,
  recordings: readonly Recording[],
  shape: PcmShape,
  codec: 'aac' | 'flac',
): Promise<Sound[]> {
  const { av, problem } = loadLibav();
  if (!av) throw new Error(problem);
  return recordings.map((recording) => (codec === 'aac' ? encodeAac : encodeFlac)(av, recording, shape, onProgress));
}
