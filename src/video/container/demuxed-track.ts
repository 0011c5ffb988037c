// Matroska, fragmented MP4 and the other codecs, by way of mediabunny.
import { createRequire } from 'node:module';
import type * as Mediabunny from 'mediabunny';
import { describeError } from '../../io/errors.js';
import { FaultError } from '../../io/faults.js';
import type { RangeReader } from '../../io/bytes/ranges.js';
import { hdrNamed, matrixNamed, PLAIN_FORMAT } from '../convert/picture.js';
import { Unprunable } from '../prune/packet.js';
import type { Mp4Header } from './mp4-header.js';
import type { LastPacket, PacketVisitor, Track } from './track.js';
import { statesNoSize } from './truncation.js';

/** The single-file build loads in half the time of the ES modules. */
function loadLibrary(): typeof Mediabunny {
  const library = createRequire(import.meta.url)('mediabunny') as typeof Mediabunny;
  library.Logging.level = library.LogLevel.Silent;
  return library;
}

/** mediabunny throws errors of any class at bad data, so all that it throws is put down to the file. */
function blameFile(error: unknown): never {
  throw error instanceof FaultError ? error : new Unprunable(`its container is malformed: ${describeError(error)}`);
}

async function describeTrack(input: Mediabunny.Input, header: Mp4Header | undefined): Promise<Track> {
  const { EncodedPacketSink, MatroskaInputFormat } = loadLibrary();
  if (!(await input.canRead())) throw new Unprunable('it is not MP4, MOV, Matroska or WebM');
  const tracks = await input.getVideoTracks();
  if (tracks.length !== 1) throw new Unprunable('it does not have exactly one video track');
  const [track] = tracks;
  const isMatroska = (await input.getFormat()) instanceof MatroskaInputFormat;
  const isTurned = (await track.getRotation()) !== 0 || (await track.getFlip());
  if (!header && (!isMatroska || isTurned)) throw new Unprunable('its header does more than we follow');
  const { colorSpace, description } = (await track.getDecoderConfig()) ?? {};
  const codec = ({ avc: 'h264', hevc: 'hevc' } as const)[(await track.getCodec()) as 'avc'];
  const aspect = await track.getPixelAspectRatio();
  const ticksPerSecond = await track.getTimeResolution();
  // mediabunny moves timestamps by the edit list. `header.shown` is in the ticks from before that.
  const editTicks = header?.editShiftTicks ?? 0;
  const statedSeconds = await track.getDurationFromMetadata();

  async function visit(visitor: PacketVisitor, uses?: Uint8Array): Promise<void> {
    const sink = new EncodedPacketSink(track);
    const last = uses?.findLastIndex((use) => use !== 0) ?? Infinity;
    let packet: Mediabunny.EncodedPacket | null = null;
    for (let index = 0; index <= last; index++) {
      const options = { metadataOnly: uses?.[index] === 0 };
      packet = await (packet ? sink.getNextPacket(packet, options) : sink.getFirstPacket(options)).catch(blameFile);
      if (!packet) return;
      if (!options.metadataOnly)
        await visitor(index, packet.data, Math.round(packet.timestamp * ticksPerSecond) + editTicks);
    }
  }

  return {
    picture: {
      width: await track.getCodedWidth(),
      height: await track.getCodedHeight(),
      format: PLAIN_FORMAT,
      matrix: matrixNamed(colorSpace?.matrix),
      fullRange: colorSpace?.fullRange === true,
      hdr: hdrNamed(colorSpace?.transfer),
    },
    pixelAspect: aspect.num / aspect.den,
    coding: codec && description ? { codec, config: Buffer.from(description as Uint8Array) } : undefined,
    ticksPerSecond,
    isIndexed: false,
    statedSeconds: statedSeconds ? statedSeconds + editTicks / ticksPerSecond : undefined,
    visit,
    close: () => input.dispose(),
  };
}

function openInput(file: RangeReader): Mediabunny.Input {
  const { CustomSource, Input, MP4, QTFF, MATROSKA, WEBM } = loadLibrary();
  const source = new CustomSource({
    getSize: () => file.size,
    read: (start, end) => file.read(start, end - start),
    prefetchProfile: 'fileSystem',
    maxCacheSize: 2 << 20,
    handleUnhandledError: () => undefined,
  });
  return new Input({ source, formats: [MP4, QTFF, MATROSKA, WEBM] });
}

export async function readLastPacket(file: RangeReader): Promise<LastPacket | undefined> {
  const input = openInput(file);
  try {
    const [track] = await input.getVideoTracks();
    const last = await new (loadLibrary().EncodedPacketSink)(track).getPacket(Infinity, { metadataOnly: true });
    const end = (await input.getTracks()).length === 1 ? await track.getDurationFromMetadata() : null;
    return last ? { start: last.timestamp, seconds: last.duration, statedEnd: end ?? undefined } : undefined;
  } catch (error) {
    if (error instanceof FaultError) throw error;
    return undefined; // whether the file is damaged is for the decoder to say
  } finally {
    input.dispose();
  }
}

export async function openDemuxedTrack(file: RangeReader, header: Mp4Header | undefined): Promise<Track> {
  if (statesNoSize(file)) throw new Unprunable('it does not state its size');
  const input = openInput(file);
  return describeTrack(input, header).catch((error: unknown) => {
    input.dispose();
    return blameFile(error);
  });
}
