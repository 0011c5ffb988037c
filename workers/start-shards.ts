// Loads shards.ts into a thread, from its bundle if that is current: see bin/start.cjs.
import { createRequire } from 'node:module';

const starter = createRequire(import.meta.url)('../../bin/start.cjs') as {
  start(module: string): Promise<{ default: unknown }>;
};

export default (await starter.start('workers/shards.js')).default;
