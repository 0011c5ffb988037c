// The workers' addresses are in a file of their own, so that workers can be started before pool.ts has loaded.
export const FRAMES_WORKER = new URL('../../../workers/frames.js', import.meta.url);
export const TABLES_WORKER = new URL('../../../workers/tables.js', import.meta.url);
