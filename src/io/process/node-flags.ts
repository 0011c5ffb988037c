// Node's own flags, and what one of them says of the wheels that it runs from: see python/shardmill/_runtime.py.
//
// Only Python can tell where the FFmpeg wheel lies. It says so in a flag of Node that has no other effect, since a
// variable would reach users' programs, and might not reach a Slurm task.
const PREFIX = '--conditions=shardmill-wheel:';

/** Empty unless this runs from a wheel. */
export const WHEEL_FLAGS = process.execArgv.filter((flag) => flag.startsWith(PREFIX));

/** For helpers and threads. Other flags, such as --eval, would stop them. */
export const INHERITED_FLAGS = [...WHEEL_FLAGS, ...process.execArgv.filter((flag) => /^--(cpu|heap)-prof/.test(flag))];

/** The path of node-av's binary. Undefined without the FFmpeg wheel. */
export const WHEEL_LIBAV = WHEEL_FLAGS.at(0)?.slice(PREFIX.length) || undefined;

/** How to get back a part of the installation, given how that is done with npm. */
export const reinstallAdvice = (withNpm: string): string =>
  WHEEL_FLAGS.length > 0
    ? 'install both wheels again (pip install --force-reinstall --no-index --find-links FOLDER_OF_WHEELS shardmill)'
    : withNpm;
