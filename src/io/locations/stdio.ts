// `-`: stdin as an input, and stdout as an output.
import { type ByteSource, fromStream, writeTo } from '../bytes/chunks.js';
import type { ByteSink } from '../bytes/sink.js';
import { Location } from './location.js';

class StdioLocation extends Location {
  readonly scheme = 'stdio';
  readonly name = '-';
  readonly label = '-';

  open(): Promise<ByteSource> {
    return Promise.resolve(fromStream(process.stdin));
  }

  override create(): Promise<ByteSink> {
    const ignore = (): void => undefined; // a failed write rejects
    process.stdout.on('error', ignore);
    const release = (): Promise<void> => Promise.resolve(void process.stdout.off('error', ignore));
    return Promise.resolve({ write: (bytes) => writeTo(process.stdout, bytes), commit: release, abort: release });
  }
}

export const stdio = new StdioLocation();
