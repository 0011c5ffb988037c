// A preload: the run loses its claims just before it removes the shards that its new plan leaves out.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { ShardStore } from '../../dist/src/tar/output/store.js';

const { discard } = ShardStore.prototype;
ShardStore.prototype.discard = function (...args) {
  rmSync(join(this.run.job.folder, 'claims'), { recursive: true });
  return discard.apply(this, args);
};
