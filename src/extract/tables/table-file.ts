// The table in its place. The job knows it by its content, so a copy is still its own, and an edited one is not.
import { createHash } from 'node:crypto';
import { chunksOf } from '../../io/bytes/chunks.js';
import { ignoreMissing } from '../../io/errors.js';
import { locate, placeAt } from '../../io/locations/index.js';
import type { Location, Place } from '../../io/locations/location.js';
import { NOT_OURS, publish, type Publisher, type ResultSlot } from '../../job/run/results.js';
import { recordsOf } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job } from '../../job/types.js';

const ADVICE = 'move it somewhere else, which costs no decoding';

async function checksumOf(location: Location): Promise<string> {
  const hash = createHash('sha1');
  const source = await location.open();
  try {
    for await (const chunk of chunksOf(source)) hash.update(chunk);
  } finally {
    await source.close();
  }
  return hash.digest('hex');
}

export class TableFile {
  private readonly place: Place;
  /** Its result is the checksum of what was published, and its notes are those that may be replaced. */
  private readonly records: ResultRecords<string, string[]>;

  constructor(
    job: Job,
    name = job.plan.output,
    private readonly id = 'table',
  ) {
    this.place = placeAt(name);
    this.records = new ResultRecords(recordsOf(job));
  }

  /** The checksum of what is there, if anything is. */
  async look(): Promise<string | undefined> {
    const { place } = this;
    const info = await place.info().catch(ignoreMissing);
    if (!info) return undefined;
    const record = this.records.read(this.id);
    return record?.stored === info.version ? record.result : checksumOf(place);
  }

  async slot(): Promise<ResultSlot & { present?: string }> {
    const present = await this.look();
    // Another share may be publishing. It records before it renames, so the record is read second.
    const conflict = (): string | undefined => {
      const record = this.records.read(this.id);
      if (present === undefined || record?.notes?.includes(present)) return undefined;
      return `${record ? 'it was changed after this job wrote it' : NOT_OURS}; ${ADVICE}`;
    };
    const takeOver = (): void => this.records.write(this.id, { notes: present === undefined ? [] : [present] });
    return { place: this.place, present, conflict, takeOver };
  }

  /** Gives the table's checksum. */
  async publish(built: string, publisher: Publisher): Promise<string> {
    const checksum = await checksumOf(locate(built));
    const slot = await this.slot();
    const notes = [checksum, slot.present ?? []].flat();
    let stored: string | undefined;
    const recorder = {
      reserve: () => this.records.store(this.id, { notes }, publisher).then(() => []),
      record: (version?: string) => (stored = version),
    };
    await publish(slot, built, recorder, publisher);
    await this.records.store(this.id, { result: checksum, notes, stored }, publisher);
    return checksum;
  }
}
