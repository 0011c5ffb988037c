// Apart from pool.ts, so that workers can be started before that has loaded.
export const FRAMES_WORKER = new URL('../../../workers/frames.js', import.meta.url);
