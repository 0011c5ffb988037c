// Writes one archive. That is no job: there is nothing to resume, and an earlier file is replaced atomically.
import { isCommand } from '../../io/command.js';
import { compressFor } from '../../io/compress.js';
import { describeError } from '../../io/errors.js';
import { openSink } from '../../io/sink.js';
import type { Samples } from '../../tar/batch.js';
import { type Target, writeArchives, type WriteSettings } from '../../tar/writer.js';
import type { Output } from './output.js';
import { metered, type StoreSettings, type WrittenShard } from './store.js';

export async function writeSingle(
  samples: Samples,
  output: Output,
  settings: StoreSettings & Pick<WriteSettings, 'labels' | 'onSamples'>,
): Promise<WrittenShard> {
  let written: WrittenShard | undefined;
  // An error that the output's own system calls raise does not name it.
  const naming = async (action: Promise<void>): Promise<void> => {
    await action.catch((error: NodeJS.ErrnoException) => {
      throw isCommand(output.name)
        ? new Error(`${output.label}: ${describeError(error)}`)
        : Object.assign(error, { path: output.label });
    });
  };
  const open = async (): Promise<Target> => {
    const raw = await openSink(output.name, settings.fsync);
    const meter = metered(
      { ...raw, write: (bytes) => naming(raw.write(bytes)), commit: () => naming(raw.commit()) },
      { md5: settings.wantsMd5 },
    );
    return {
      sink: compressFor(output.name, meter.sink),
      done(count): void {
        const { bytes, md5 } = meter.reading();
        written = { name: output.label, samples: count, bytes, md5 };
      },
    };
  };
  await writeArchives(samples, { ...settings, limits: {}, open, writesEmpty: true });
  return written!;
}
