// Has ffmpeg read the file, and send every frame.

import { isDeepStrictEqual } from 'node:util';
import { type Fault, FaultError } from '../../io/faults.js';
import { Complaints, explainUnreadable } from '../complaints.js';
import type { ImageTarget } from '../convert/conversion.js';
import { type DecodeNotes, type Frame, urlOf, type VideoBytes } from '../decoder.js';
import { ASSUMED_RATE, clockAt } from '../select/frame-times.js';
import { type Picture, samePicture } from '../convert/picture.js';
import type { Container } from './container.js';
import { FfmpegLog } from './log.js';
import { findLoss } from './losses.js';
import { FfmpegProcess, type PipeTools, planOutput, roughness, SHOW_INFO } from './process.js';

const LEFT_OUT: Fault = { blame: 'machine', message: 'ffmpeg left out a frame' };

function explained({ log }: FfmpegProcess, fault: Fault, complaints: Complaints): FaultError {
  const errors = [...complaints.errors, ...log.complaints.errors];
  return new FaultError(
    fault.child?.status !== undefined && errors.length > 0 ? { ...fault, message: explainUnreadable(errors) } : fault,
  );
}

function clockOf(log: FfmpegLog): Pick<DecodeNotes, 'clock' | 'isRateGuessed'> & { isRaw: boolean } {
  const { format, tickSeconds, frameRate } = log;
  const rate = frameRate || ASSUMED_RATE;
  const isRaw = /^(h26\d|hevc|vvc|m4v|mpegvideo|mjpeg|obu|av1|vc1|dirac|dnxhd)$/.test(format);
  const clock = clockAt(rate, tickSeconds, isRaw, /^(mpegts|mpeg|ogg)$/.test(format));
  return { clock, isRaw, isRateGuessed: isRaw && rate === ASSUMED_RATE };
}

/** Waits for the end of ffmpeg, and notes the damage that only shows there. */
async function finish(ffmpeg: FfmpegProcess, frames: number, complaints: Complaints): Promise<void> {
  const [hasLeftovers, failure] = await Promise.all([ffmpeg.hasLeftovers(), ffmpeg.ended]);
  // An ffmpeg that was killed or interrupted says nothing about the file, so --allow-damaged must not excuse it.
  const gaveUp = failure?.blame === 'input' && !ffmpeg.hasStalled;
  if (failure && (frames === 0 || !gaveUp)) throw explained(ffmpeg, failure, complaints);
  if (hasLeftovers) throw new Error('ffmpeg sent bytes that belong to no frame');
  complaints.merge(ffmpeg.log.complaints);
  if (failure) complaints.damage ??= explainUnreadable(complaints.errors);
}

/**
 * ffmpeg's filters are fixed when it starts, from what the headers say. If the first frame calls for others, or a later
 * one differs from it, ffmpeg starts again with better ones, and the frames that were given out are passed over.
 */
export async function* decodeWhole(
  tools: PipeTools,
  source: VideoBytes,
  container: Container,
  notes: DecodeNotes,
  target: ImageTarget | undefined,
): AsyncGenerator<Frame> {
  const { complaints } = notes;
  const { orientation, pixelAspect } = container.picture ?? {};
  const turning = orientation ? ['-noautorotate'] : [];
  const input = [
    '-copyts',
    ...turning,
    ...roughness(target),
    '-protocol_whitelist',
    'file,subfile',
    '-i',
    urlOf(source),
  ];
  let first: Picture | undefined;
  let varies = false;
  let hasFields = false;
  let given = 0;
  /** The latest timestamp that the caller has seen. */
  let reached = -Infinity;
  for (let isOver = false; !isOver;) {
    const assumed = first ?? container.picture;
    const output =
      target && assumed && (await planOutput(tools, { ...assumed, isInterlaced: hasFields }, target, varies));
    const ffmpeg = new FfmpegProcess(tools, input, [SHOW_INFO], output);
    let frames = 0;
    let isRaw = false;
    try {
      isOver = true;
      for (let info, seen = 0; (info = await ffmpeg.nextFrame()); seen++) {
        if (info.index === 0 && seen > 0)
          throw new Error('ffmpeg cannot follow a rotation that changes within the video; --decoder libav can');
        if (info.index !== seen) throw new Error(`ffmpeg reported frame ${info.index} where ${seen} was due`);
        const picture = {
          ...info.picture,
          orientation,
          isInterlaced: target?.image.deinterlace && info.isInterlaced,
          pixelAspect: info.picture.pixelAspect === 1 ? pixelAspect : info.picture.pixelAspect,
        };
        const isUnsound =
          frames === 0 && info.isPredicted && container.startsMidGroup !== false && ffmpeg.log.codec !== 'h264';
        if (frames === 0) {
          notes.startsMidGroup ||= isUnsound || (container.startsMidGroup ?? ffmpeg.log.lacksReference);
          ({ isRaw, clock: notes.clock, isRateGuessed: notes.isRateGuessed } = clockOf(ffmpeg.log));
        }
        if (frames > 0 || !notes.startsMidGroup) complaints.merge(info.complaints);
        if (target && !isUnsound) {
          const isNew = !first;
          first ??= picture;
          const differs: boolean = varies ? !hasFields && !!picture.isInterlaced : !samePicture(first, picture);
          varies ||= differs;
          hasFields ||= !!picture.isInterlaced;
          isOver = !differs && !(isNew && !isDeepStrictEqual(output, await planOutput(tools, first, target, false)));
          if (!isOver) break;
        }
        const pixels = output && (await ffmpeg.nextPixels());
        if (output && !pixels) throw explained(ffmpeg, (await ffmpeg.ended) ?? LEFT_OUT, complaints);
        // Older versions let AV1 frames through that an edit list hides.
        const isHidden = info.pts < 0 && ffmpeg.log.codec === 'av1' && ffmpeg.log.format.startsWith('mov');
        if (isUnsound || isHidden || frames++ < given) continue;
        given++;
        reached = Math.max(reached, info.pts);
        yield { picture, ticks: isRaw ? NaN : info.pts, isKey: info.isKey, pixels: () => pixels! };
      }
      if (isOver) await finish(ffmpeg, frames, complaints);
      if (isOver) reached = Infinity;
    } catch (error) {
      isOver = false;
      throw error;
    } finally {
      await ffmpeg.stop();
      if (isOver && given > 0 && !container.hasNoLoss)
        complaints.damage ??= await findLoss(tools, source, ffmpeg.log, reached);
    }
  }
}
