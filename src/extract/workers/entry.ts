// The worker's address is in a file of its own, so that workers can be started before pool.ts has loaded.
export const FRAMES_WORKER = new URL('../../../workers/frames.js', import.meta.url);
