// Reads ffmpeg's stderr: what `showinfo` says of each frame, and whether an error means damage.
import { hdrNamed, matrixNamed, type Picture } from './picture.js';

/** One frame that reached `showinfo`. */
export interface FrameInfo extends Picture {
  /** How many frames came before it. */
  index: number;
  pts: number;
  pixelFormat: string;
  pixelAspect: number;
  isKey: boolean;
  /** The bitstream itself asks for the picture to be turned. */
  hasDisplayMatrix: boolean;
  /** The first sign of damage, and the first other error, since the frame before. */
  damage: string | undefined;
  error: string | undefined;
}

const MAX_LINE_CHARACTERS = 1 << 16;

// ffmpeg's threads can write into the middle of each other's lines, so nothing here is anchored to a line's start.
const FRAME = /n: *(\d+) pts: *(\S+) .*?fmt:(\w+) .*?sar:(\d+)\/(\d+) s:(\d+)x(\d+) .*?iskey:(\d)/;
const COLOUR = /color_(range|space|trc):([\w-]+)/g;
const TIME_BASE = /config in time_base: (\d+)\/(\d+)/;
const MESSAGE = /^((?:\[[^\]]* @ [^\]]*\] )*)\[(info|warning|error|fatal|panic)\] (.*)/;
/** Lost or wrong picture data. Healthy files print other errors, about reference lists and SEI messages above all. */
const DAMAGE = new RegExp(
  [
    'corrupt',
    'error while decoding',
    'decoding error',
    'error submitting packet',
    'error during demuxing',
    'concealing \\d+',
    'partial file',
    'ended prematurely',
    'truncating packet',
    'read error',
    'input/output error',
    'invalid nal unit size',
    'error parsing nal unit',
    'invalid as first byte of an ebml',
    'exceeds containing master element',
    'invalid length 0x',
    'cu_qp_delta',
    'cabac_max_bin',
    'could not find ref with poc',
    'edit unit sync lost',
    'packet mismatch',
    'overread \\d',
    'asf skip',
    'crc mismatch',
  ].join('|'),
  'i',
);

const SHORTAGE = /Cannot allocate memory|Too many open files|Resource temporarily unavailable|No space left/;

/** Takes the input's name off the front of one of ffmpeg's messages. */
export const withoutInputName = (text: string): string => text.replace(/(subfile,\S*?:)?file:\/.*: /, '');

export class DecoderLog {
  readonly frames: FrameInfo[] = [];
  tickSeconds = 0;
  /** Seen since the last frame. */
  damage: string | undefined;
  error: string | undefined;
  /** The first few errors, to explain a failure. */
  readonly errors: string[] = [];
  /** Whether an error says that the machine ran out of something. */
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
      if (level === 'info' && origin === '' && !this.tickSeconds) return;
      if (level === 'info' ? origin !== '' && text.startsWith('concealing') : DAMAGE.test(withoutInputName(text))) {
        this.damage ??= withoutInputName(text).trim();
      }
      if (level !== 'info' && level !== 'warning') {
        this.error ??= text.trim();
        this.hasShortage ||= SHORTAGE.test(withoutInputName(text).replace(/file:\/.*/, ''));
        if (this.errors.length < 5) this.errors.push(text.trim());
      }
    }
    const frame = FRAME.exec(line);
    if (frame) this.open = this.startFrame(frame);
    if (this.open) this.continueFrame(this.open, line);
    const timeBase = this.tickSeconds ? null : TIME_BASE.exec(line);
    if (timeBase) this.tickSeconds = Number(timeBase[1]) / Number(timeBase[2]);
  }

  private startFrame([, index, pts, pixelFormat, aspectX, aspectY, width, height, key]: RegExpExecArray): FrameInfo {
    const { damage, error } = this;
    this.damage = this.error = undefined;
    return {
      index: Number(index),
      pts: Number(pts),
      width: Number(width),
      height: Number(height),
      pixelFormat,
      pixelAspect: Number(aspectX) / Number(aspectY) || 1,
      isPlain: pixelFormat === 'yuv420p' || pixelFormat === 'yuvj420p',
      isKey: key === '1',
      matrix: undefined,
      fullRange: pixelFormat.startsWith('yuvj'),
      hdr: undefined,
      hasDisplayMatrix: false,
      damage,
      error,
    };
  }

  private continueFrame(frame: FrameInfo, line: string): void {
    if (/displaymatrix/i.test(line)) frame.hasDisplayMatrix = true;
    for (const [, tag, value] of line.matchAll(COLOUR)) {
      if (tag === 'range') frame.fullRange ||= value === 'pc';
      else if (tag === 'space') frame.matrix = matrixNamed(value);
      else {
        frame.hdr = hdrNamed(value);
        this.frames.push(frame);
        this.open = undefined;
        return;
      }
    }
  }
}
