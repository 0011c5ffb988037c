// Loads and builds the native addon.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { runProgram } from '../io/child.js';
import { describeError } from '../io/errors.js';
import { describeChildFailure } from '../io/faults.js';

export interface Addon {
  /** Gives the JPEG's length, or 0 if `output` is too small. `kr` and `kb` define the source's matrix. */
  encodeJpeg(
    planes: Uint8Array,
    width: number,
    height: number,
    kr: number,
    kb: number,
    fullRange: boolean,
    quality: number,
    output: Uint8Array,
    useVectors: boolean,
  ): number;
  openPipe(): [readFd: number, writeFd: number];
  /** Blocks until `bytes` is full, but only for a few milliseconds. Gives the count, or -1 at the end. */
  receive(fd: number, bytes: Uint8Array): number;
  vectors: 'avx2' | 'neon' | 'none';
  /** Whether the DCT and the Huffman coding are ours, in AVX-512, and not libjpeg-turbo's. The bytes are the same. */
  hasAvx512: boolean;
  jpegVersion: string;
}

const NATIVE_FOLDER = new URL('../../../native/', import.meta.url);
const PLATFORM = `${process.platform}-${process.arch}`;

export const ADDON_FIX =
  'install a C compiler and libjpeg-turbo (apt-get install gcc libjpeg-dev, brew install jpeg-turbo, or ' +
  'conda install -c conda-forge c-compiler libjpeg-turbo), then run "shardmill doctor --build"';

/** The addon, or why there is none. */
export function loadAddon(): { addon: Addon; problem?: undefined } | { addon?: undefined; problem: string } {
  if (process.env.SHARDMILL_ENCODER === 'sharp') return { problem: 'SHARDMILL_ENCODER=sharp turns the addon off' };
  let problem = `the addon is not built for ${PLATFORM}`;
  // One that was compiled here comes before the one that the package brought.
  for (const folder of ['build', 'bundled']) {
    const path = fileURLToPath(new URL(`${folder}/shardmill-${PLATFORM}.node`, NATIVE_FOLDER));
    try {
      if (existsSync(path)) return { addon: createRequire(import.meta.url)(path) as Addon };
    } catch (error) {
      problem = `the addon does not load on ${PLATFORM}: ${describeError(error)}`;
    }
  }
  return { problem };
}

/** Compiles the addon. Gives the compiler's complaint, or undefined for success. */
export async function buildAddon(): Promise<string | undefined> {
  const { failure, stderr } = await runProgram(process.execPath, [fileURLToPath(new URL('build.js', NATIVE_FOLDER))]);
  return failure && (stderr || `the build ${describeChildFailure(failure)}`);
}
