// A preload: the run loses its claims just before it removes the shards that its new plan leaves out.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ShardStore } from '../../dist/src/tar/output/store.js';

const { discardFrom } = ShardStore.prototype;
ShardStore.prototype.discardFrom = function (...args) {
  rmSync(join(this.run.job.folder, 'claims'), { recursive: true });
  return discardFrom.apply(this, args);
};
