// Has ffmpeg read the file and decode every frame. It works on any video, and is the judge of damage.
import { resolve } from 'node:path';
import { badInput, type Fault, FaultError } from '../io/faults.js';
import type { VideoSource } from './container/open.js';
import { type FrameInfo, withoutInputName } from './decoder-log.js';
import { Decoder, SHOW_INFO } from './decoder.js';
import { type Decoded, type Extraction, sameConversion, sameLayout } from './extraction.js';
import { type Conversion, frameBytes, type Picture } from './picture.js';
import { type FrameRange, markingExpression, secondsIntoSelection, selectionSeconds } from './selection.js';

/** What the filters are built on. A pass that finds it wrong ends, and the next one starts better informed. */
interface Assumptions {
  picture: Picture | undefined;
  varies: boolean;
  range: FrameRange | undefined;
}

const MAX_PASSES = 5;
const NO_CONVERSION: Conversion = { filters: [], width: 1, height: 1, pixels: 'source' };

function explainFailure(errors: readonly string[], fault: Fault): string {
  if (fault.child?.status === undefined) return fault.message;
  const text = errors.map(withoutInputName).join('; ');
  if (/matches no streams|does not contain any stream/.test(text)) return 'it has no video stream';
  if (text.includes('moov atom not found')) return 'it is cut short or is not a video: its MP4 header is missing';
  if (/Decoder .*not found|no decoder found/i.test(text)) return `this ffmpeg has no decoder for it (${text})`;
  return text ? `ffmpeg cannot read it: ${text}` : fault.message;
}

const explained = ({ log }: Decoder, fault: Fault): FaultError =>
  new FaultError({ ...fault, message: explainFailure(log.errors, fault) });

function inputArguments(source: VideoSource): string[] {
  if (typeof source === 'string') return ['-protocol_whitelist', 'file', '-i', `file:${resolve(source)}`];
  const range = `start,${source.offset},end,${source.offset + source.size}`;
  return ['-protocol_whitelist', 'file,subfile', '-i', `subfile,,${range},,:file:${resolve(source.path)}`];
}

function startDecoder(video: Extraction, conversion: Conversion, range: FrameRange | undefined): Decoder {
  const turning = video.container.orientation ? ['-noautorotate'] : [];
  return new Decoder(video.tools, {
    input: [...turning, ...inputArguments(video.source)],
    filters: [
      `setpts='${markingExpression(video.selection, range)}'`,
      SHOW_INFO,
      `select='mod(pts,2)${video.selection.sampling.by === 'keyframes' ? '*key' : ''}'`,
      ...conversion.filters,
    ],
    frameBytes: frameBytes(conversion),
  });
}

/** Waits for the decoder's end, and gives the damage that only shows there. */
async function finish(video: Extraction, decoder: Decoder, frames: number): Promise<string | undefined> {
  const [hasLeftovers, failure] = await Promise.all([decoder.hasLeftovers(), decoder.ended]);
  // A decoder that was killed or interrupted says nothing about the file, so --allow-damaged must not excuse it.
  const gaveUp = failure?.blame === 'input' && !decoder.hasStalled;
  if (failure && (frames === 0 || !gaveUp)) throw explained(decoder, failure);
  if (frames === 0)
    throw badInput(`no frame could be decoded${decoder.log.errors.map((text) => `; ${text}`).join('')}`);
  if (hasLeftovers) throw new Error('ffmpeg sent bytes that belong to no frame');
  const expected = video.container.packets?.table.ticks.length ?? 0;
  if (frames < expected) return `only ${frames} of its ${expected} frames could be decoded`;
  return decoder.log.damage ?? (failure && explainFailure(decoder.log.errors, failure));
}

async function decodeOnce(video: Extraction, assumed: Assumptions): Promise<Decoded | Assumptions> {
  const { selection } = video;
  const conversion = assumed.picture ? await video.conversionFor(assumed.picture, assumed.varies) : NO_CONVERSION;
  const decoder = startDecoder(video, conversion, assumed.range);
  const range: FrameRange = { first: 0, length: 0 };
  let first: FrameInfo | undefined;
  let damage: string | undefined;
  let harmlessError: string | undefined;
  let frames = 0;
  try {
    let info = await decoder.nextFrame();
    for (; info; info = await decoder.nextFrame()) {
      if (info.index !== frames) throw new Error(`ffmpeg reported frame ${info.index} where ${frames} was due`);
      if (!first && !sameConversion(conversion, await video.conversionFor(info, assumed.varies))) {
        return { ...assumed, picture: info };
      }
      first ??= info;
      const ticks = Math.floor(info.pts / 2);
      const seconds = secondsIntoSelection(ticks, decoder.log.tickSeconds, selection);
      damage ??= info.damage;
      harmlessError ??= info.error;
      if (seconds >= selectionSeconds(selection)) break;
      if (!assumed.varies && !sameLayout(first, info)) return { ...assumed, picture: first, varies: true };
      if (seconds >= 0 && range.length++ === 0) range.first = frames;
      if (info.pts % 2 !== 0 && (info.isKey || selection.sampling.by !== 'keyframes')) {
        const pixels = await decoder.nextPixels();
        if (!pixels)
          throw explained(decoder, (await decoder.ended) ?? { blame: 'machine', message: 'ffmpeg left out a frame' });
        await video.emit(frames, ticks * decoder.log.tickSeconds, pixels, conversion, info);
      }
      frames++;
    }
    if (!info) damage = (await finish(video, decoder, frames)) ?? damage;
    if (selection.sampling.by === 'count' && !assumed.range) return { ...assumed, range };
    return {
      first: first!,
      sourceFrames: frames,
      decodedFrames: frames,
      varies: assumed.varies,
      damage,
      harmlessError,
    };
  } finally {
    await decoder.stop();
  }
}

export async function decodeInFull(video: Extraction): Promise<Decoded> {
  let assumed: Assumptions = { picture: video.container.picture, varies: false, range: undefined };
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    await video.restart();
    const result = await decodeOnce(video, assumed);
    if ('first' in result) return result;
    assumed = result;
  }
  throw badInput('it decodes differently each time; is it still being written?');
}
