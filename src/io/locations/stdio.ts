// `-`: stdin as an input, and stdout as an output.
import { fromStream, writeTo } from '../bytes/chunks.js';
import type { ByteSink } from '../bytes/sink.js';
import type { Location } from './location.js';

export const stdio: Location = {
  scheme: 'stdio',
  name: '-',
  label: '-',
  list: () => Promise.resolve([{ location: stdio, treePath: '' }]),
  info: () => Promise.resolve(undefined),
  open: () => Promise.resolve(fromStream(process.stdin)),
  create(): Promise<ByteSink> {
    const ignore = (): void => undefined; // a failed write rejects
    process.stdout.on('error', ignore);
    const release = (): Promise<void> => Promise.resolve(void process.stdout.off('error', ignore));
    return Promise.resolve({ write: (bytes) => writeTo(process.stdout, bytes), commit: release, abort: release });
  },
};
