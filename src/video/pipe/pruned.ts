// Sends ffmpeg only the packets that wanted frames depend on, and checks that exactly those frames come back.
import { isDeepStrictEqual } from 'node:util';
import { FaultError } from '../../io/faults.js';
import { refuseComplaints } from '../complaints.js';
import type { ImageTarget } from '../convert/conversion.js';
import type { Frame, KeepPacket } from '../decoder.js';
import { type Picture, samePicture } from '../convert/picture.js';
import { Unprunable } from '../prune/packet.js';
import { type PacketTable, Use } from '../prune/plan.js';
import type { Container } from './container.js';
import { ivfFrame, ivfHeader } from './ivf.js';
import type { FrameInfo } from './log.js';
import { FfmpegProcess, type PipeTools, planOutput, roughness, SHOW_INFO } from './process.js';

const BATCH_BYTES = 256 << 10;

/** A packet's timestamp is twice its frame's number, plus 1 if that is wanted. */
async function feed(
  ffmpeg: FfmpegProcess,
  container: Container,
  table: PacketTable,
  uses: Uint8Array,
  keep: KeepPacket,
): Promise<void> {
  const { stream, track } = await container.packets();
  // The container's size is the only one in files whose bitstream states no crop.
  let batch = [ivfHeader(stream.codec, track.picture)];
  let bytes = 0;
  await track.visit((index, data) => {
    if (uses[index] & Use.Copy) keep(index, data);
    const pts = 2 * table.frameOf[index] + (uses[index] & Use.Wanted ? 1 : 0);
    batch.push(ivfFrame(stream, data, pts, (uses[index] & Use.Splice) !== 0));
    if ((bytes += data.length) < BATCH_BYTES) return undefined;
    const full = Buffer.concat(batch);
    batch = [];
    bytes = 0;
    return ffmpeg.write(full);
  }, uses);
  await ffmpeg.write(Buffer.concat(batch));
}

function checkFrame(info: FrameInfo, frame: number, first: Picture | undefined, header: Picture): void {
  const { pts, picture, complaints, hasDisplayMatrix } = info;
  if (pts !== 2 * frame + 1) throw new Unprunable('the decoder gave other frames than planned');
  refuseComplaints(complaints);
  if (!samePicture(first ?? picture, picture)) throw new Unprunable('its size or its colours change');
  if (hasDisplayMatrix) throw new Unprunable('its bitstream asks for a rotation');
  if ((header.matrix && !picture.matrix) || (header.hdr && !picture.hdr) || (header.fullRange && !picture.fullRange))
    throw new Unprunable('only its container has colour tags');
}

/** The container's ratio overrules the bitstream's. Our readers give 1 where it states none, so then only ffmpeg can tell. */
function aspectOf(
  { pixelAspect: coded }: Picture,
  { pixelAspect: stated }: Picture,
  { image }: ImageTarget,
): number | undefined {
  if (stated !== undefined && stated !== 1) return stated;
  if (image.squarePixels && coded !== stated) throw new Unprunable('its headers disagree on the shape of its pixels');
  return coded;
}

export async function* decodePruned(
  tools: PipeTools,
  container: Container,
  table: PacketTable,
  uses: Uint8Array,
  target: ImageTarget,
  keep?: KeepPacket,
): AsyncGenerator<Frame> {
  const { stream } = await container.packets();
  const header = container.picture!;
  // Strictness makes the decoder hold back as many frames as the level allows, where the stream does not say.
  const input = `-copyts -fflags +noparse+nofillin -nofind_stream_info -noautorotate -strict 1 -f ivf -c:v ${stream.codec} -i pipe:0`;
  let first: Picture | undefined;
  // If the first frame calls for other filters than the headers did, ffmpeg starts again.
  for (let isOver = false; !isOver;) {
    const output = await planOutput(tools, first ?? header, target, false);
    const ffmpeg = new FfmpegProcess(
      tools,
      [...roughness(target), ...input.split(' ')],
      ["select='mod(pts,2)'", SHOW_INFO],
      output,
    );
    // A failure to feed shows as missing frames, and is put down to the video unless it is one to keep a packet.
    let keepError: unknown;
    const keepOrNote: KeepPacket = (index, data) => {
      try {
        keep!(index, data);
      } catch (error) {
        throw (keepError = error);
      }
    };
    const feeding = feed(ffmpeg, container, table, uses, keepOrNote)
      .catch(() => undefined)
      .finally(() => ffmpeg.endInput());
    const lost = async (): Promise<never> => {
      await ffmpeg.stop();
      if (keepError) throw keepError;
      if (ffmpeg.hasStalled) throw new FaultError((await ffmpeg.ended)!);
      throw new Unprunable('the decoder gave fewer frames than planned');
    };
    try {
      isOver = true;
      for (const [frame, packet] of table.packetOf.entries()) {
        if (!(uses[packet] & Use.Wanted)) continue;
        const info = (await ffmpeg.nextFrame()) ?? (await lost());
        checkFrame(info, frame, first, header);
        // A decoder may call a frame interlaced by the one before it, which pruning can leave out.
        if (info.isInterlaced && target.image.deinterlace) throw new Unprunable('it is interlaced');
        if (!first) {
          const pixelAspect = aspectOf(info.picture, header, target);
          first = { ...info.picture, orientation: header.orientation, pixelAspect };
          if (!(isOver = isDeepStrictEqual(output, await planOutput(tools, first, target, false)))) break;
        }
        const pixels = (await ffmpeg.nextPixels()) ?? (await lost());
        yield { picture: first, ticks: NaN, isKey: info.isKey, pixels: () => pixels };
      }
    } finally {
      await ffmpeg.stop();
      await feeding;
    }
  }
}
