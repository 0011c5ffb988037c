// Loads node-av's native binding. Of the `node-av` package itself only the types are used: its classes forward to this,
// and take three times as long to load.
//
// The binding has sharp edges, so its version is pinned and only this folder uses it. Free every handle by hand, and
// set options one by one: a Dictionary that is passed to `open2Sync` crashes a later garbage collection.
import { createRequire } from 'node:module';
import { constants } from 'node:os';
import type * as NodeAv from 'node-av/lib';
import { describeError, errorCode } from '../../io/errors.js';
import { reinstallAdvice, WHEEL_FLAGS, WHEEL_LIBAV } from '../../io/process/node-flags.js';

type Native<Wrapper extends { getNative(): unknown }> = ReturnType<Wrapper['getNative']>;

export type AvPacket = Native<NodeAv.Packet>;
export type AvFrame = Native<NodeAv.Frame>;
type AvCodec = Native<NodeAv.Codec>;
export type AvCodecContext = Native<NodeAv.CodecContext>;
export type AvFormatContext = Native<NodeAv.FormatContext>;
export type AvStream = Native<NodeAv.Stream>;
export type AvFilterGraph = Native<NodeAv.FilterGraph>;
export type AvFilter = Native<NodeAv.FilterContext>;

export interface Libav {
  Packet: new () => AvPacket;
  Frame: new () => AvFrame;
  CodecContext: new () => AvCodecContext;
  FormatContext: new () => AvFormatContext;
  FilterGraph: new () => AvFilterGraph;
  Codec: {
    findDecoder(id: number): AvCodec | null;
    findDecoderByName(name: string): AvCodec | null;
    findEncoderByName(name: string): AvCodec | null;
  };
  Option: { set(target: AvCodecContext, name: string, value: string, searchFlags?: number): number };
  Log: {
    setCallback(callback: (level: number, message: string) => void, options: { maxLevel: number }): void;
    log(level: number, message: string): void;
  };
  FFmpegError: { strerror(code: number): string };
  avGetCodecName(id: number): string | null;
  avGetPixFmtName(format: number): string | null;
  getFFmpegInfo(): { version: string };
}

export const LIBAV_FIX = reinstallAdvice(
  'install shardmill again with its optional dependencies (npm install --include=optional)',
);

const PACKAGE = WHEEL_FLAGS.length > 0 ? 'shardmill-ffmpeg' : `@seydx/node-av-${process.platform}-${process.arch}`;

/** The binding, or why there is none. */
export function loadLibav(): { av: Libav; problem?: undefined } | { av?: undefined; problem: string } {
  try {
    return { av: createRequire(import.meta.url)(WHEEL_LIBAV ?? `${PACKAGE}/node-av.node`) as Libav };
  } catch (error) {
    const cause =
      errorCode(error) === 'MODULE_NOT_FOUND'
        ? 'is not installed'
        : `does not load (${describeError(error).trim().replace(/\s+/g, ' ').slice(0, 300)})`;
    return { problem: `the package ${PACKAGE} ${cause}` };
  }
}

export const GLOBAL_HEADER = 1 << 22;
export const SEARCH_CHILDREN = 1;
export const END_OF_FILE = -541_478_725;
export const TRY_AGAIN = -constants.errno.EAGAIN;
const SHORTAGES = (['ENOMEM', 'EMFILE', 'ENFILE', 'ENOSPC'] as const).map((name) => -constants.errno[name]);

export const isShortage = (code: number): boolean => SHORTAGES.includes(code);

/** For a call that cannot fail because of a video. */
export function check(av: Libav, code: number, doing: string): void {
  if (code < 0) throw new Error(`libav cannot ${doing}: ${av.FFmpegError.strerror(code)}`);
}

const NO_TIME = -(2n ** 63n);

export const ticksOf = (time: bigint): number => (time === NO_TIME ? NaN : Number(time));

export function allocated<Handle extends { alloc(): void }>(handle: Handle): Handle {
  handle.alloc();
  return handle;
}
