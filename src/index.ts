export { bench, type BenchOptions, type BenchReport } from './commands/bench.js';
export { doctor, type DoctorOptions, type DoctorReport } from './commands/doctor.js';
export { frames } from './commands/frames/index.js';
export type { FramesReport } from './commands/frames/report.js';
export type { FramesOptions } from './commands/frames/settings.js';
export type { Control, Progress } from './io/control.js';
export { RefusedError } from './io/errors.js';
export { cat, type CatReport } from './commands/cat/index.js';
export type { CatOptions } from './commands/cat/options.js';
export { index, type IndexOptions, type IndexReport } from './commands/index-shards.js';
export { ls, type LsOptions, type LsReport } from './commands/ls.js';
export { pack, type PackOptions, type PackReport } from './commands/pack.js';
export { verify, type VerifyOptions, type VerifyReport } from './commands/verify.js';
export { cancel, type CancelOptions, type CancelReport } from './commands/cancel.js';
export { retry, type RetryOptions } from './commands/retry.js';
export { missingRanks, status, type StatusOptions } from './commands/status.js';
export type { JobStatus } from './job/status/types.js';
export type { JobReport } from './job/types.js';
export { audit, type AuditOptions, type AuditReport } from './commands/audit.js';
export { fanout, type FanoutOptions, type FanoutReport } from './commands/fanout/index.js';
export { lerobotMerge, type LerobotMergeOptions, type LerobotMergeReport } from './commands/lerobot/merge.js';
export { lerobotToVideo, type LerobotToVideoOptions, type LerobotToVideoReport } from './commands/lerobot/to-video.js';
export { preview, type PreviewOptions, type PreviewReport } from './commands/preview/index.js';
export {
  readSamples,
  type ReadSamplesOptions,
  type Sample,
  writeSamples,
  type WriteSamplesOptions,
} from './commands/samples.js';
export type { WriteReport } from './commands/shards/deliver.js';
export { drawPreview } from './view/draw.js';
