// What libav says while it reads a video, in either decoder, and whether that means damage.
import { Unprunable } from './prune/packet.js';

/** Messages that mean lost or wrong picture data. Healthy files print other errors, about reference lists and SEI messages above all. */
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
const withoutInputName = (text: string): string => text.replace(/(subfile,\S*?:)?file:\/.*: /, '');

const CORRUPT_PACKET = /packet corrupt|corrupt input packet/i;
const MAX_ERRORS = 5;

export class Complaints {
  /** The first sign of lost or wrong picture data. */
  damage: string | undefined;
  /** The demuxer's report of an incomplete packet. It is kept apart, since joined transport streams cause false ones. */
  corruptPacket: string | undefined;
  /** The first sign that the machine ran out of something. */
  shortage: string | undefined;
  /** The first few error messages, harmless or not. */
  readonly errors: string[] = [];

  add(level: 'warning' | 'error', message: string): void {
    const text = withoutInputName(message).trim();
    if (CORRUPT_PACKET.test(text)) this.corruptPacket ??= text;
    else if (DAMAGE.test(text)) this.damage ??= text;
    if (level !== 'error') return;
    if (SHORTAGE.test(text.replace(/file:\/.*/, ''))) this.shortage ??= text;
    if (this.errors.length < MAX_ERRORS && !this.errors.includes(text)) this.errors.push(text);
  }

  merge({ damage, corruptPacket, shortage, errors }: Complaints): void {
    this.damage ??= damage;
    this.corruptPacket ??= corruptPacket;
    this.shortage ??= shortage;
    this.errors.push(...errors.slice(0, MAX_ERRORS - this.errors.length));
  }
}

/** A pruned decode is trusted only if the decoder finds nothing wrong with it. */
export function refuseComplaints({ damage, corruptPacket, errors }: Complaints): void {
  const complaint = damage ?? corruptPacket ?? errors.find((text) => !text.includes('SEI'));
  if (complaint) throw new Unprunable(`the decoder said "${complaint}"`);
}

/** Why a file cannot be read at all, from libav's errors. */
export function explainUnreadable(errors: readonly string[]): string {
  const text = errors.join('; ');
  if (/matches no streams|does not contain any stream/.test(text)) return 'it has no video stream';
  if (text.includes('moov atom not found')) return 'it is cut short or is not a video: its MP4 header is missing';
  if (/Decoder .*not found|no decoder found/i.test(text)) return `this ffmpeg has no decoder for it (${text})`;
  return `ffmpeg cannot read it: ${text}`;
}
