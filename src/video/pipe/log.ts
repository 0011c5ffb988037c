// Reads ffmpeg's stderr: what `showinfo` says of each frame, and what ffmpeg complains of.
import { Complaints } from '../complaints.js';
import { describePicture, hdrNamed, matrixNamed, type Picture, pictureTagged } from '../convert/picture.js';

/** One frame that reached `showinfo`. */
export interface FrameInfo {
  picture: Picture;
  /** How many frames came before it. */
  index: number;
  pts: number;
  isKey: boolean;
  isPredicted: boolean;
  isInterlaced: boolean;
  /** The bitstream itself asks for the picture to be turned. */
  hasDisplayMatrix: boolean;
  /** What ffmpeg has complained of since the frame before. */
  complaints: Complaints;
}

const MAX_LINE_CHARACTERS = 1 << 16;
/** What decoders say of pictures that come before the first keyframe. */
const LACKS_REFERENCE =
  /non-existing PPS|PPS id out of range|referenc|find ref|no keyframe|prior keyframe|invalid frame dimensions|OBU data/i;

// ffmpeg's threads can write into the middle of each other's lines, so nothing here is anchored to a line's start.
const FRAME =
  /n: *(\d+) pts: *(\S+) .*?fmt:(\w+) .*?sar:(\d+)\/(\d+) s:(\d+)x(\d+) .*?i:(\w) iskey:(\d)(?: type:(\w))?/;
const COLOUR = /color_(range|space|trc):([\w-]+)/g;
const TIME_BASE = /config in time_base: (\d+)\/(\d+), frame_rate: (\d+)\/(\d+)/;
const MESSAGE = /^((?:\[[^\]]* @ [^\]]*\] )*)\[(info|warning|error|fatal|panic)\] (.*)/;

export class FfmpegLog {
  readonly frames: FrameInfo[] = [];
  /** libav's names for the container and the codec. */
  format = '';
  codec = '';
  tickSeconds = 0;
  frameRate = 0;
  /** What ffmpeg has complained of since the last frame. */
  complaints = new Complaints();
  hasErrors = false;
  /** Before the first frame, a picture referred to one that is not there. */
  lacksReference = false;
  private hasFrames = false;
  hasShortage = false;
  private rest = '';
  private open: FrameInfo | undefined;

  push(text: string): void {
    const lines = (this.rest + text).split('\n');
    this.rest = lines.pop()!.slice(0, MAX_LINE_CHARACTERS);
    for (const line of lines) this.readLine(line);
  }

  private readLine(line: string): void {
    const message = MESSAGE.exec(line);
    if (message && !message[1].includes('showinfo')) {
      const [, origin, level, text] = message;
      // File names and tags are echoed at the info level, and must not pass for frames or damage.
      if (level === 'info' && origin === '' && !this.tickSeconds) {
        this.format ||= /^Input #0, ([\w,]+), from/.exec(text)?.[1] ?? '';
        this.codec ||= /^ +Stream #0:\d+ -> #0:0 \((\w+)/.exec(text)?.[1] ?? '';
        return;
      }
      if (level !== 'info') this.complaints.add(level === 'warning' ? 'warning' : 'error', text);
      else if (origin !== '' && text.startsWith('concealing')) this.complaints.add('warning', text);
      this.lacksReference ||= !this.hasFrames && level !== 'info' && LACKS_REFERENCE.test(text);
      this.hasErrors ||= this.complaints.errors.length > 0;
      this.hasShortage ||= this.complaints.shortage !== undefined;
    }
    const frame = FRAME.exec(line);
    if (frame) this.open = this.startFrame(frame);
    if (this.open) this.continueFrame(this.open, line);
    const timeBase = this.tickSeconds ? null : TIME_BASE.exec(line);
    if (!timeBase) return;
    this.tickSeconds = Number(timeBase[1]) / Number(timeBase[2]);
    this.frameRate = Number(timeBase[3]) / Number(timeBase[4]);
  }

  private startFrame([
    ,
    index,
    pts,
    format,
    aspectX,
    aspectY,
    width,
    height,
    scan,
    key,
    type,
  ]: RegExpExecArray): FrameInfo {
    const { complaints } = this;
    this.hasFrames = true;
    this.complaints = new Complaints();
    const pixelAspect = Number(aspectX) / Number(aspectY) || 1;
    return {
      picture: { width: Number(width), height: Number(height), format, pixelAspect, ...pictureTagged(undefined) },
      index: Number(index),
      pts: Number(pts),
      isKey: key === '1',
      isPredicted: key !== '1' && type !== 'I',
      isInterlaced: scan !== 'P',
      hasDisplayMatrix: false,
      complaints,
    };
  }

  private continueFrame(frame: FrameInfo, line: string): void {
    const { picture } = frame;
    if (/displaymatrix/i.test(line)) frame.hasDisplayMatrix = true;
    for (const [, tag, value] of line.matchAll(COLOUR)) {
      if (tag === 'range') picture.fullRange = value === 'pc';
      else if (tag === 'space') picture.matrix = matrixNamed(value);
      else {
        frame.picture = describePicture({ ...picture, hdr: hdrNamed(value) });
        this.frames.push(frame);
        this.open = undefined;
        return;
      }
    }
  }
}
