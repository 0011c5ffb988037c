// Sends ffmpeg only the packets that wanted frames depend on, and checks that exactly those frames come back.
import { setImmediate } from 'node:timers/promises';
import { FaultError } from '../io/faults.js';
import type { Packets } from './container/open.js';
import type { FrameInfo } from './decoder-log.js';
import { Decoder, SHOW_INFO } from './decoder.js';
import { type Decoded, type Extraction, sameConversion, sameLayout } from './extraction.js';
import { type Conversion, frameBytes, type Picture } from './picture.js';
import { ivfFlush, ivfFrame, ivfHeader } from './prune/ivf.js';
import { Flag, Unprunable } from './prune/nal.js';
import { planPackets, Use } from './prune/plan.js';
import { selectFrames, type Selection } from './selection.js';

const BATCH_BYTES = 256 << 10;
/** If the last frames take this long after the flush, the input is closed, which flushes any version of ffmpeg. */
const FLUSH_WAIT_MS = 5000;

/** A decoder, and where its timestamps have got to. A packet's timestamp is odd if its frame is wanted. */
interface Session {
  decoder: Decoder;
  nextPts: number;
}

/** Decoders remember colour tags, so one is reused only for a video that is tagged as its last one was. */
function reuseKey(packets: Packets, conversion: Conversion, picture: Picture): string {
  const { width, height, matrix, fullRange, hdr } = picture;
  return JSON.stringify([
    packets.stream.codec,
    packets.stream.pixelLayout,
    conversion,
    width,
    height,
    matrix,
    fullRange,
    hdr,
  ]);
}

async function feed(session: Session, packets: Packets, uses: Uint8Array, firstPts: number): Promise<void> {
  let batch: Buffer[] = [];
  let bytes = 0;
  await packets.visit((index, data) => {
    const pts = firstPts + 2 * packets.table.frameOf[index] + (uses[index] & Use.Wanted ? 1 : 0);
    batch.push(ivfFrame(packets.stream, data, pts, (uses[index] & Use.Splice) !== 0));
    if ((bytes += data.length) < BATCH_BYTES) return undefined;
    const full = Buffer.concat(batch);
    batch = [];
    bytes = 0;
    return session.decoder.write(full);
  }, uses);
  const flush = ivfFlush(packets.stream.codec, firstPts + 2 * uses.length);
  session.nextPts = flush.nextPts;
  await session.decoder.write(Buffer.concat([...batch, flush.bytes]));
}

function checkFrame(info: FrameInfo, pts: number, first: FrameInfo, header: Picture): void {
  if (info.pts !== pts) throw new Unprunable('the decoder gave other frames than planned');
  const complaint = info.damage ?? (info.error?.includes('SEI') ? undefined : info.error);
  if (complaint) throw new Unprunable(`the decoder said "${complaint}"`);
  if (!sameLayout(first, info)) throw new Unprunable('its size changes');
  if (info.hasDisplayMatrix) throw new Unprunable('its bitstream asks for a rotation');
  if ((header.matrix && !info.matrix) || (header.hdr && !info.hdr) || (header.fullRange && !info.fullRange)) {
    throw new Unprunable('only its container has colour tags');
  }
}

/** The numbers of the selected frames. Undefined if only the decoder can tell which frames are keyframes. */
export function wantedFrames(selection: Selection, { table, tickSeconds }: Packets): number[] | undefined {
  if (selection.sampling.by === 'keyframes' && table.flags.some((flags) => flags & Flag.MaybeKey)) return undefined;
  const isKey = (frame: number): boolean => (table.flags[table.packetOf[frame]] & Flag.Restart) !== 0;
  return selectFrames(selection, table.ticks, tickSeconds, isKey);
}

/** Keeps a decoder alive between videos, because starting ffmpeg costs more than decoding a short clip. */
export class PrunedDecoder {
  private idle: { key: string; session: Session } | undefined;

  /** Throws `Unprunable` if the video must be decoded in full after all. */
  async decode(video: Extraction, packets: Packets, wanted = wantedFrames(video.selection, packets)): Promise<Decoded> {
    if (!wanted) throw new Unprunable('it has keyframes that are no restart points');
    if (wanted.length === 0) throw new Unprunable('no frame is wanted');
    const uses = planPackets(packets.table, wanted);
    let picture = video.container.picture!;
    for (let attempt = 0; attempt < 2; attempt++) {
      const { first, isDone } = await this.attempt(video, packets, picture, wanted, uses);
      const decodedFrames = uses.reduce((sum, use) => sum + (use & Use.Decode), 0);
      if (isDone) return { first, sourceFrames: uses.length, decodedFrames, varies: false };
      picture = first;
    }
    throw new Unprunable('the decoder changed its mind about the picture');
  }

  async close(): Promise<void> {
    const { idle } = this;
    this.idle = undefined;
    await idle?.session.decoder.stop();
  }

  private async open(video: Extraction, packets: Packets, conversion: Conversion, picture: Picture): Promise<Session> {
    if (this.idle?.key === reuseKey(packets, conversion, picture) && this.idle.session.decoder.isAlive) {
      const { session } = this.idle;
      this.idle = undefined;
      return session;
    }
    await this.close();
    const { codec } = packets.stream;
    // Strictness makes the decoder hold back as many frames as the level allows, where the stream does not say.
    const options = `-copyts -fflags +noparse+nofillin -nofind_stream_info -noautorotate -strict 1 -f ivf -c:v ${codec} -i pipe:0`;
    const decoder = new Decoder(video.tools, {
      input: options.split(' '),
      filters: ["select='mod(pts,2)'", SHOW_INFO, ...conversion.filters],
      frameBytes: frameBytes(conversion),
    });
    decoder.write(ivfHeader(codec)).catch(() => undefined); // the next write meets the same trouble
    return { decoder, nextPts: 0 };
  }

  /** Ends early, not done, if the first frame calls for other filters than `picture` did. */
  private async attempt(
    video: Extraction,
    packets: Packets,
    picture: Picture,
    wanted: readonly number[],
    uses: Uint8Array,
  ): Promise<{ first: FrameInfo; isDone: boolean }> {
    const conversion = await video.conversionFor(picture, false);
    const session = await this.open(video, packets, conversion, picture);
    const { decoder, nextPts: firstPts } = session;
    let isReusable = true;
    let flushTimer: NodeJS.Timeout | undefined;
    const endInput = (): void => {
      isReusable = false;
      decoder.endInput();
    };
    const feeding = feed(session, packets, uses, firstPts).then(() => {
      flushTimer = setTimeout(endInput, Math.min(FLUSH_WAIT_MS, video.tools.stallSeconds * 500));
    }, endInput);
    const lost = async (): Promise<never> => {
      await decoder.stop();
      if (decoder.hasStalled) throw new FaultError((await decoder.ended)!);
      throw new Unprunable('the decoder gave fewer frames than planned');
    };

    await setImmediate(); // the first packets must be on their way before we block for pixels
    let first: FrameInfo | undefined;
    let isDone = false;
    try {
      for (const frame of wanted) {
        const info = (await decoder.nextFrame(true)) ?? (await lost());
        checkFrame(info, firstPts + 2 * frame + 1, first ?? info, video.container.picture!);
        if (!first && !sameConversion(conversion, await video.conversionFor(info, false)))
          return { first: info, isDone };
        first ??= info;
        const pixels = (await decoder.nextPixels()) ?? (await lost());
        await video.emit(frame, packets.table.ticks[frame] * packets.tickSeconds, pixels, conversion, info);
      }
      isDone = true;
      return { first: first!, isDone };
    } finally {
      if (isDone && isReusable) this.idle = { key: reuseKey(packets, conversion, first!), session };
      else await decoder.stop();
      await feeding;
      clearTimeout(flushTimer);
    }
  }
}
