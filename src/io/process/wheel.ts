// What a process that Python's wheel has started knows of it: see python/shardmill/_runtime.py.
//
// Only Python can tell where the FFmpeg wheel lies. It says so in a flag of Node that has no other effect, since a
// variable would reach users' programs, and might not reach a Slurm task. Threads inherit the flag.
const PREFIX = '--conditions=shardmill-wheel:';

/** For each Node that we start. */
export const WHEEL_FLAGS = process.execArgv.filter((flag) => flag.startsWith(PREFIX));

/** The path of node-av's binary. Undefined without the FFmpeg wheel. */
export const WHEEL_LIBAV = WHEEL_FLAGS.at(0)?.slice(PREFIX.length) || undefined;

/** How to get back a part of the installation, given how that is done with npm. */
export const reinstallAdvice = (withNpm: string): string =>
  WHEEL_FLAGS.length > 0
    ? 'install both wheels again (pip install --force-reinstall --no-index --find-links FOLDER_OF_WHEELS shardmill)'
    : withNpm;
