// Reads one shard into batches of samples.
import { type ByteSource, untilAborted } from '../../io/bytes/chunks.js';
import { type Compression, decompress } from '../../io/bytes/decompress.js';
import { describeError } from '../../io/errors.js';
import { FaultError, faultOf } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import { fromBytesText } from '../format/header.js';
import { ArchiveError, Scanner } from '../format/scanner.js';
import type { Batch, Reference } from './batch.js';
import { Grouper, type Ignored, noneIgnored } from './grouper.js';
import type { PlaceNotes } from './places.js';

export interface Shard {
  /** The name to open. */
  name: string;
  /** The name for messages: as it was given, less any credentials. */
  label: string;
  /** Its place among all the inputs. */
  index: number;
  /** Reading fails unless it still has this version. */
  version?: string;
  /** Why its bucket refused it alone. Another thread may know no readable neighbour, and so could not tell. */
  refusal?: string;
}

/** What is known of a shard that could not be read to its end. */
export interface Damage {
  source: string;
  cause: string;
  /** The byte offset of the damage, after decompression. */
  offset: number;
  lastGoodKey: string | null;
  samplesKept: number;
  /** The bytes that were not read, if the shard is a plain file. */
  bytesLost: number | null;
  /** Set if the cause may pass, as a time-out does. */
  isTransient?: true;
}

export interface ReadSettings {
  addsSource?: boolean;
  allowUnterminated?: boolean;
  ignored?: Ignored;
  spool?: () => Reference;
  /** With this, a damaged shard ends after its whole samples. Without it, reading throws. */
  onDamage?: (damage: Damage) => void;
  /** Called with each thing that Python's readers get wrong, as the rest of a sentence about them. */
  onQuirk?: (quirk: string) => void;
  /** Called with each shard's index, before any of its samples is given. */
  onShard?: (index: number) => void;
  /** Called with every stored byte, before decompression. It turns seeking off. */
  onRawBytes?: (chunk: Buffer) => void;
  /** Is told where the samples of a plain file lie. */
  places?: PlaceNotes;
  /** Buffers to build batches in. Each batch then owns its buffer, and is given only when full. */
  spares?: ArrayBuffer[];
  signal?: AbortSignal;
}

export interface BatchSource extends AsyncIterable<Batch> {
  close(): Promise<void>;
}

/** Starts reading a shard. The caller must close it. */
export type OpenShard = (shard: Shard) => BatchSource;

/** The shortest unwanted data that is worth a seek. */
const MIN_SEEK_BYTES = 2 << 20;

export function skipUnwanted(scanner: Scanner, file: ByteSource['file']): void {
  const { offset, skippable } = scanner;
  if (!file || skippable <= MIN_SEEK_BYTES || offset + skippable > file.size) return;
  scanner.skip();
  file.seek(scanner.offset);
}

export function describeLoss({ cause, offset, lastGoodKey }: Damage): string {
  return `${cause} (at byte ${offset}, ${lastGoodKey === null ? 'before any whole sample' : `after sample ${lastGoodKey}`})`;
}

export const describeDamage = (damage: Damage): string => `${damage.source}: ${describeLoss(damage)}`;

function watched(source: ByteSource, onRawBytes: ReadSettings['onRawBytes']): ByteSource {
  if (!onRawBytes) return source;
  const read = async (): Promise<Buffer | undefined> => {
    const chunk = await source.read();
    if (chunk) onRawBytes(chunk);
    return chunk;
  };
  return { ...source, read };
}

/** Opens the shard when it is constructed. The caller must close it. */
export class ShardReader implements BatchSource {
  compression: Compression | undefined;
  private readonly raw: Promise<ByteSource>;
  private readonly opened: Promise<ByteSource>;

  constructor(
    private readonly shard: Shard,
    private readonly settings: ReadSettings,
  ) {
    const { name, version, refusal: message } = shard;
    this.raw = message
      ? Promise.reject(new FaultError({ blame: 'input', code: 'EACCES', isTransient: true, message }))
      : locate(name).open(version);
    this.opened = this.raw.then(async (raw) => {
      const { source, compression } = await decompress(watched(raw, settings.onRawBytes));
      this.compression = compression;
      return source;
    });
    this.opened.catch(() => undefined); // thrown when it is this shard's turn
  }

  async close(): Promise<void> {
    for (const stage of [this.raw, this.opened]) await (await stage.catch(() => undefined))?.close();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Batch> {
    const { signal, addsSource, spool, ignored = noneIgnored(), onDamage, onQuirk, onRawBytes, spares } = this.settings;
    let grouper: Grouper | undefined;
    let scanner: Scanner | undefined;
    let file: ByteSource['file'];
    this.settings.onShard?.(this.shard.index);
    try {
      const source = await untilAborted(this.opened, signal);
      file = source.file;
      const content = addsSource ? Buffer.from(this.shard.label) : undefined;
      const places = file && this.settings.places;
      const shard = this.shard.index;
      grouper = new Grouper({ shard, source: content, path: file?.path, spool, ignored, places, spares });
      scanner = new Scanner(grouper, this.settings.allowUnterminated ?? false, onQuirk);
      // Closing a file waits for its read anyway, so only a stream's is worth leaving.
      for (let chunk; (chunk = await untilAborted(source.read(), file ? undefined : signal));) {
        signal?.throwIfAborted();
        scanner.scan(chunk);
        if (!onRawBytes) skipUnwanted(scanner, file);
        const { builder } = grouper;
        if (spares ? !builder.isFull : builder.isEmpty) builder.settle();
        else yield !spares && file?.hasRoomBefore(chunk) ? builder.takeInPlace() : builder.take();
      }
      scanner.finish();
      if (this.compression && source.hasSeveralStreams!(scanner.offset))
        onQuirk?.(`stops after the first of its ${this.compression} streams`);
      if (!grouper.builder.isEmpty) yield grouper.builder.take();
    } catch (error) {
      signal?.throwIfAborted();
      if (grouper && !grouper.builder.isEmpty) yield grouper.builder.take();
      const offset = error instanceof ArchiveError ? error.offset : (scanner?.offset ?? 0);
      const damage: Damage = {
        source: this.shard.label,
        cause: describeError(error),
        offset,
        lastGoodKey: grouper?.lastGoodKey === undefined ? null : fromBytesText(grouper.lastGoodKey),
        samplesKept: grouper?.samples ?? 0,
        bytesLost: file ? Math.max(0, file.size - offset) : null,
      };
      const fault = faultOf(error);
      if (fault.isTransient) damage.isTransient = true;
      if (!onDamage || fault.blame !== 'input') throw new FaultError({ ...fault, message: describeDamage(damage) });
      onDamage(damage);
    } finally {
      grouper?.end();
      await this.close();
    }
  }
}
