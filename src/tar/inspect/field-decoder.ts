// Decodes the images, videos and JSON of samples, to see whether they are sound.
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError } from '../../io/errors.js';
import { FaultError, faultOf } from '../../io/faults.js';
import { parsePythonJson } from '../../io/bytes/python-json.js';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { extensionOf, isVideoName } from '../../video/names.js';
import { isStillName } from '../../image/settings.js';
import type { VideoTools } from '../../video/tools.js';
import { dataOf, fieldOf, type Member, spoolInto } from '../batch/batch.js';

/** The code with which a thread hands back a shard that has videos or large members. */
export const NEEDS_FILES = 'NEEDS_FILES';

export type Decoder = Pick<FieldDecoder, 'spool' | 'findFault'>;

async function findFaultInMemory(bytes: Buffer, member: Member): Promise<string | undefined> {
  const isJson = extensionOf(member.name) === 'json';
  if (!isJson && !isStillName(fieldOf(member))) return undefined;
  const data = Buffer.concat([...dataOf(bytes, member)]);
  const images = isJson ? undefined : await import('../../image/sharp.js');
  try {
    if (images) await images.checkStill(data);
    else parsePythonJson(decodeUtf8(data, 'it'));
    return undefined;
  } catch (error) {
    return describeError(error).split('\n')[0];
  }
}

function handBack(): never {
  throw new FaultError({ blame: 'machine', code: NEEDS_FILES, message: 'it needs temporary files' });
}

/** Temporary files and the video helpers are the main thread's, which outlives the others and can remove them. */
export const threadDecoder: Decoder = {
  spool: handBack,
  findFault: (bytes, member) => (isVideoName(member.name) ? handBack() : findFaultInMemory(bytes, member)),
};

/** The caller must close it, to stop the video helpers and remove temporary files. */
export class FieldDecoder {
  private readonly temp = new TempFolder(tmpdir());
  readonly spool = spoolInto(this.temp);
  private tools: Promise<VideoTools> | undefined;

  constructor(private readonly control: Control) {}

  /** Why the member cannot be decoded. Undefined if it can, or is of another type. */
  findFault(bytes: Buffer, member: Member): Promise<string | undefined> {
    return isVideoName(member.name)
      ? this.findVideoFault(dataOf(bytes, member), extensionOf(member.name))
      : findFaultInMemory(bytes, member);
  }

  async close(): Promise<void> {
    await (await this.tools?.catch(() => undefined))?.close();
    await this.temp.remove();
  }

  private async findVideoFault(pieces: Iterable<Buffer>, extension: string): Promise<string | undefined> {
    this.tools ??= import('../../video/tools.js').then(({ startVideoTools }) =>
      startVideoTools({ signal: this.control.signal }, usableCores()),
    );
    const tools = await this.tools;
    const path = `${this.temp.newFile()}.${extension}`;
    try {
      writeFileSync(path, '');
      for (const piece of pieces) appendFileSync(path, piece);
      await tools.call('decodeAll', path);
      return undefined;
    } catch (error) {
      if (faultOf(error).blame !== 'input') throw error;
      return describeError(error);
    } finally {
      rmSync(path, { force: true });
    }
  }
}
