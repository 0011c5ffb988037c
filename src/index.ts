export { bench, type BenchOptions, type BenchReport } from './commands/bench.js';
export { doctor, type DoctorOptions, type DoctorReport } from './commands/doctor.js';
export { frames } from './commands/frames/index.js';
export type { FramesReport } from './commands/frames/report.js';
export type { FramesOptions } from './commands/frames/settings.js';
export type { Control, Progress } from './io/control.js';
export { RefusedError } from './io/errors.js';
