// Writes one archive. That is no job: there is nothing to resume, and an earlier file is replaced atomically.
import type { ByteSink } from '../../io/bytes/sink.js';
import { concerning } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Batches } from '../batch/batch.js';
import type { Output } from './names.js';
import { type Target, writeArchives, type WriteSettings } from './writer.js';
import { meteredTarget, type MeasuredShard } from './written.js';

export async function writeSingle(
  samples: Batches,
  output: Output,
  settings: Omit<WriteSettings, 'limits' | 'open' | 'writesEmpty'> & { fsync?: boolean },
): Promise<MeasuredShard> {
  const location = locate(output.name);
  let written: MeasuredShard | undefined;
  // An error that the output's own system calls raise does not name it.
  const naming = (action: Promise<void>): Promise<void> =>
    action.catch((error: NodeJS.ErrnoException) => {
      throw location.canRename || location.isStdio
        ? Object.assign(error, { path: output.label })
        : concerning(output.label, error);
    });
  const open = async (): Promise<Target> => {
    const raw = await location.create(settings.fsync);
    const { writev } = raw;
    const sink: ByteSink = {
      ...raw,
      write: (bytes) => naming(raw.write(bytes)),
      writev: writev && ((pieces) => naming(writev(pieces))),
      commit: () => naming(raw.commit()),
    };
    return meteredTarget(location, sink, { md5: settings.isForIndex }, (shard) => {
      written = { name: output.label, ...shard };
    });
  };
  await writeArchives(samples, { ...settings, limits: {}, open, writesEmpty: true });
  return written!;
}
