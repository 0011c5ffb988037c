// Loads and builds the native addon.
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { runProgram } from '../io/process/child.js';
import { reinstallAdvice, WHEEL_FLAGS } from '../io/process/node-flags.js';
import { describeError } from '../io/errors.js';
import { describeChildFailure } from '../io/faults.js';
import type { Size } from './geometry.js';
import type { Measures } from './measures.js';

export interface Addon extends Measures {
  /**
   * Codes an 8-bit 4:2:0 frame. Gives the JPEG's length, or 0 if `output` is too small. Strides are in bytes, and a
   * plane's last row needs no padding. `kr` and `kb` define the source's matrix.
   */
  encodeJpeg(
    y: Uint8Array,
    cb: Uint8Array,
    cr: Uint8Array,
    lumaStride: number,
    chromaStride: number,
    width: number,
    height: number,
    kr: number,
    kb: number,
    fullRange: boolean,
    quality: number,
    output: Uint8Array,
    useVectors: boolean,
  ): number;
  /** The same for the struct of a frame of libav. */
  encodeFrame(
    struct: ArrayBuffer,
    width: number,
    height: number,
    kr: number,
    kb: number,
    fullRange: boolean,
    quality: number,
    output: Uint8Array,
  ): number;
  /** The memory of libav's struct in a packet or a frame of node-av, until that is freed. Undefined if it has none. */
  viewStruct(handle: object, bytes: number): ArrayBuffer | undefined;
  copyPacket(struct: ArrayBuffer, output: Uint8Array): void;
  /** False for any failure, whose cause `writeFileSync` can then tell. */
  writeFile(path: string, bytes: Uint8Array): boolean;
  /**
   * Scales a YCbCr JPEG, and fills unpadded 4:2:0 planes with a window of it. False if it is of another kind, is very
   * large, or draws any complaint from libjpeg.
   */
  decodeJpeg(
    bytes: Uint8Array,
    scaledWidth: number,
    scaledHeight: number,
    left: number,
    top: number,
    width: number,
    height: number,
    y: Uint8Array,
    cb: Uint8Array,
    cr: Uint8Array,
  ): boolean;
  vectors: 'avx2' | 'neon' | 'none';
  /** What does the DCT and the Huffman coding if `useVectors` is set. All three give the same bytes. */
  coder: 'avx512' | 'avx2' | 'libjpeg';
  /** Whether `coder` is 'avx512'. SHARDMILL_AVX512=0 turns that one off. */
  hasAvx512: boolean;
  jpegVersion: string;
}

/** The luma shares of red and blue in a JPEG, which are BT.601's, and its range. */
export const JPEG_COLOURS = { kr: 0.299, kb: 0.114, fullRange: true };

export interface Planes {
  readonly planes: Uint8Array[];
  /** The bytes from one row to the next, by plane. */
  readonly strides: number[];
  /** The struct of a frame of libav that holds them, which spares making a Buffer for each. */
  readonly struct?: ArrayBuffer;
}

export type JpegCoder = (frame: Planes, size: Size, colours: typeof JPEG_COLOURS) => Buffer;

const NATIVE_FOLDER = new URL('../../../native/', import.meta.url);
const PLATFORM = `${process.platform}-${process.arch}`;

export const ADDON_FIX = reinstallAdvice(
  'install a C compiler and libjpeg-turbo (apt-get install gcc libjpeg-dev, brew install jpeg-turbo, or ' +
    'conda install -c conda-forge c-compiler libjpeg-turbo), then run "shardmill doctor --build"',
);

/** The name holds the version of the interface, so that a stale build is not loaded. build.js makes the same name. */
function addonFileName(): string {
  const [, version] = /INTERFACE_VERSION (\d+)/.exec(readFileSync(new URL('addon.c', NATIVE_FOLDER), 'utf8'))!;
  return `shardmill-v${version}-${PLATFORM}.node`;
}

/** The addon, or why there is none. */
export function loadAddon(): { addon: Addon; problem?: undefined } | { addon?: undefined; problem: string } {
  if (process.env.SHARDMILL_ENCODER === 'sharp') return { problem: 'SHARDMILL_ENCODER=sharp turns the addon off' };
  let problem = `the addon is not built for ${PLATFORM}`;
  // An addon that was compiled on this machine wins over the bundled one.
  for (const folder of ['build', 'bundled']) {
    try {
      const path = fileURLToPath(new URL(`${folder}/${addonFileName()}`, NATIVE_FOLDER));
      if (existsSync(path)) return { addon: createRequire(import.meta.url)(path) as Addon };
    } catch (error) {
      problem = `the addon does not load on ${PLATFORM}: ${describeError(error)}`;
    }
  }
  return { problem };
}

/** Codes frames into one buffer, which grows as needed. A JPEG is valid until the next is coded. */
export function jpegCoder(addon: Addon, quality: number, bufferBytes: number): JpegCoder {
  let output = Buffer.allocUnsafeSlow(bufferBytes);
  const fromPlanes = (
    { planes: [y, cb, cr], strides }: Planes,
    ...coding: [number, number, number, number, boolean]
  ): number => addon.encodeJpeg(y, cb, cr, strides[0], strides[1], ...coding, quality, output, true);
  return (frame, { width, height }, { kr, kb, fullRange }) => {
    for (;;) {
      const length = frame.struct
        ? addon.encodeFrame(frame.struct, width, height, kr, kb, fullRange, quality, output)
        : fromPlanes(frame, width, height, kr, kb, fullRange);
      if (length > 0) return output.subarray(0, length);
      output = Buffer.allocUnsafeSlow(output.length * 2);
    }
  };
}

/** Compiles the addon. Gives the complaint, or undefined for success. */
export async function buildAddon(): Promise<string | undefined> {
  // pip would leave that file behind, and it would win over the addon of every later release.
  if (WHEEL_FLAGS.length > 0) return 'the wheel holds a compiled addon, so there is none to build: leave out --build';
  const { failure, stderr } = await runProgram(process.execPath, [fileURLToPath(new URL('build.js', NATIVE_FOLDER))]);
  return failure && (stderr || `the build ${describeChildFailure(failure)}`);
}
