// The parameter sets of an H.264 track that has both copied pictures and x264's. Section numbers are those of the standard.
//
// A decoder starts afresh, or holds back more pictures, where one sequence set differs from the last. So all get the same
// usability information (annex E), which has no part in decoding, and which states what the source may have left open.
import type { StatedColours } from '../container/mp4-mux.js';
import { box } from '../container/mp4-write.js';
import { BitReader } from '../prune/bits.js';
import { Unit } from '../prune/h264.js';
import { readH264Sequence } from '../prune/h264-sequence.js';

const HIGH_PROFILE = 100;
const MAX_BUFFERED = 16;

export const isSequenceSet = (unit: Uint8Array): boolean => (unit[0] & 31) === Unit.Sps;

export const idOf = (unit: Uint8Array): number => new BitReader(unit, isSequenceSet(unit) ? 4 : 1).unsigned();

const fixed = (value: number, width: number): string => value.toString(2).padStart(width, '0');
const unsigned = (value: number): string => fixed(value + 1, 2 * (value + 1).toString(2).length - 1);

/** Closes a unit, and hides the start codes in it. */
function unitOf(bits: string): Buffer {
  const bytes: number[] = [];
  for (const [byte] of `${bits}10000000`.matchAll(/.{8}/g)) {
    const value = parseInt(byte, 2);
    if (value <= 3 && bytes.at(-1) === 0 && bytes.at(-2) === 0) bytes.push(3);
    bytes.push(value);
  }
  return Buffer.from(bytes);
}

/** `reordering` is the most pictures that are stored before one and shown after it. */
function restate(unit: Uint8Array, { primaries, transfer, matrix }: StatedColours, reordering: number): Buffer {
  const sequence = readH264Sequence(unit);
  const { usabilityAt, limits } = sequence.readRest();
  const reader = new BitReader(unit, 0);
  const needed = limits?.buffered ?? sequence.maxReferences + reordering;
  const buffered = Math.min(MAX_BUFFERED, Math.max(needed, reordering, sequence.maxReferences));
  return unitOf(
    [
      ...Array.from({ length: usabilityAt }, () => reader.bit()),
      '1',
      `1${fixed(1, 8)}0`, // square pixels, and no word on overscan
      `1${fixed(5, 3)}01`, // the limited range
      ...[primaries, transfer, matrix].map((value) => fixed(value, 8)),
      '00000', // no place of chroma, timing, reference decoders or picture structure
      '11',
      ...[0, 0, 15, 15, reordering, buffered].map(unsigned), // no limits on sizes and vectors
    ].join(''),
  );
}

/** The `avcC` box for these sets, the source's first. Packets must have lengths of four bytes. */
export function joinedConfig(sets: readonly Uint8Array[], colours: StatedColours, reordering: number): Buffer {
  const sequences = sets.filter(isSequenceSet).map((unit) => restate(unit, colours, reordering));
  const pictures = sets.filter((unit) => !isSequenceSet(unit));
  const listed = (units: readonly Uint8Array[]): Uint8Array[] =>
    units.flatMap((unit) => [Buffer.of(unit.length >> 8, unit.length & 255), unit]);
  const profile = sequences[0][1];
  const constraints = sequences.reduce((all, unit) => all & unit[2], 255);
  const level = Math.max(...sequences.map((unit) => unit[3]));
  return box(
    'avcC',
    Buffer.of(1, profile, constraints, level, 0xff, 0xe0 | sequences.length),
    ...listed(sequences),
    Buffer.of(pictures.length),
    ...listed(pictures),
    Buffer.from(profile === HIGH_PROFILE ? [0xfd, 0xf8, 0xf8, 0] : []),
  );
}
