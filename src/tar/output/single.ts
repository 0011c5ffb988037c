// Writes one archive. That is no job: there is nothing to resume, and an earlier file is replaced atomically.
import { compressFor } from '../../io/bytes/compress.js';
import { concerning } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Batches } from '../batch/batch.js';
import { type Target, writeArchives, type WriteSettings } from './writer.js';
import type { Output } from './names.js';
import { metered, type WrittenShard } from './written.js';

export async function writeSingle(
  samples: Batches,
  output: Output,
  settings: Pick<WriteSettings, 'labels' | 'onSamples' | 'signal' | 'isEager'> & {
    fsync?: boolean;
    isForIndex?: boolean;
  },
): Promise<WrittenShard> {
  const location = locate(output.name);
  let written: WrittenShard | undefined;
  // An error that the output's own system calls raise does not name it.
  const naming = (action: Promise<void>): Promise<void> =>
    action.catch((error: NodeJS.ErrnoException) => {
      throw location.canRename || location.isStdio
        ? Object.assign(error, { path: output.label })
        : concerning(output.label, error);
    });
  const open = async (): Promise<Target> => {
    const raw = await location.create(settings.fsync);
    const meter = metered(
      { ...raw, write: (bytes) => naming(raw.write(bytes)), commit: () => naming(raw.commit()) },
      { md5: settings.isForIndex },
    );
    return {
      sink: compressFor(location, meter.sink),
      done(count, _, hasLongNames): void {
        const { bytes, md5 } = meter.reading();
        written = { name: output.label, samples: count, bytes, md5, ...(hasLongNames && { hasLongNames }) };
      },
    };
  };
  await writeArchives(samples, { ...settings, limits: {}, open, writesEmpty: true });
  return written!;
}
