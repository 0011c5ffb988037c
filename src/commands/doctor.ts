import { inCall } from '../io/call.js';
import { usableCores } from '../io/concurrency.js';
import { describeError } from '../io/errors.js';
import { reinstallAdvice } from '../io/process/node-flags.js';
import { ADDON_FIX, buildAddon, loadAddon } from '../image/addon.js';
import { DOCTOR } from '../options/commands/doctor.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import { chooseDecoder } from '../video/choose.js';
import { checkDecoder } from '../video/decoder-options.js';
import { canToneMap, findFfmpeg, listDecoders } from '../video/ffmpeg.js';
import { LIBAV_FIX, loadLibav } from '../video/libav/binding.js';

export type DoctorOptions = OptionsOf<typeof DOCTOR>;

export interface DoctorReport {
  /** Whether `frames` can run, and the build worked if one was asked for. */
  ok: boolean;
  node: string;
  /** The one that `frames` would use. Null if it cannot run. */
  decoder: 'libav' | 'ffmpeg' | null;
  /** The version of FFmpeg in the node-av package. Null if that does not load. */
  libav: string | null;
  ffmpeg: { path: string; foundBy: string; version: string; decoders: string[]; toneMapping: boolean } | null;
  encoder: 'native' | 'sharp';
  /** The addon's vector instructions: `avx2`, `neon` or `none`. Null without the addon. */
  vectorInstructions: string | null;
  /** Whether it also has AVX-512, for JPEG coding. */
  avx512: boolean;
  libjpegTurbo: string | null;
  cores: number;
  /** What is missing, each with its fix. */
  problems: string[];
}

export const COMMON_CODECS = ['h264', 'hevc', 'vp9', 'av1', 'mpeg4'];
const FULL_BUILD = "use a fuller build, such as Debian's or conda-forge's";

async function examineFfmpeg(flag: string | undefined, problems: string[]): Promise<DoctorReport['ffmpeg']> {
  try {
    const ffmpeg = await findFfmpeg(flag);
    const [decoders, toneMapping] = await Promise.all([listDecoders(ffmpeg), canToneMap(ffmpeg)]);
    const missing = COMMON_CODECS.filter((codec) => !decoders.includes(codec));
    if (missing.length > 0) problems.push(`this ffmpeg cannot decode ${missing.join(', ')}: ${FULL_BUILD}`);
    if (!toneMapping)
      problems.push(
        "this ffmpeg has no zscale filter, so HDR will look flat: use one built with zimg, such as Debian's",
      );
    return { path: ffmpeg.path, foundBy: ffmpeg.foundBy, version: ffmpeg.version, decoders, toneMapping };
  } catch (error) {
    problems.push(describeError(error));
    return null;
  }
}

async function sharpLoads(problems: string[]): Promise<boolean> {
  try {
    await import('sharp');
    return true;
  } catch (error) {
    const fix = reinstallAdvice('run "npm install --include=optional sharp"');
    problems.push(`sharp does not load (${describeError(error).split('\n')[0]}): ${fix}`);
    return false;
  }
}

/** Says what is installed, and which path will run. */
export function doctor(options: DoctorOptions = {}): Promise<DoctorReport> {
  return inCall(options, () => examine(options));
}

async function examine(given: DoctorOptions): Promise<DoctorReport> {
  const options = checkOptions(DOCTOR, given);
  const problems: string[] = [];
  const buildFailure = options.build ? await buildAddon() : undefined;
  if (buildFailure) problems.push(buildFailure);
  options.signal?.throwIfAborted();
  checkDecoder(options);
  const libav = loadLibav();
  if (libav.problem) problems.push(`${libav.problem}, so decoding is slower: ${LIBAV_FIX}`);
  const decoder = await chooseDecoder(options).then(
    ({ name }) => name,
    () => null,
  );
  const ffmpeg = await examineFfmpeg(options.ffmpeg, decoder === 'libav' ? [] : problems);
  const { addon, problem } = loadAddon();
  if (problem) problems.push(`${problem}: ${ADDON_FIX}`);
  const hasSharp = await sharpLoads(problems);
  return {
    ok: decoder !== null && !buildFailure && (addon !== undefined || hasSharp),
    node: process.versions.node,
    decoder,
    libav: libav.av?.getFFmpegInfo().version ?? null,
    ffmpeg,
    encoder: addon ? 'native' : 'sharp',
    vectorInstructions: addon?.vectors ?? null,
    avx512: addon?.hasAvx512 ?? false,
    libjpegTurbo: addon?.jpegVersion ?? null,
    cores: usableCores(),
    problems,
  };
}
