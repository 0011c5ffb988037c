// Looks at the first samples for coordinates or masks that would not follow their image. A job that met them only
// while it ran would already have stored its settings, and perhaps replaced shards.
import { isJsonName, seemsToHoldCoordinates } from '../../image/annotations.js';
import { parseBoxRules } from '../../image/box-rules.js';
import { mayBeLeftBehind } from '../../image/left-behind.js';
import type { StillSettings } from '../../image/settings.js';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { type Batch, fieldOf, keyOf, membersIn } from '../batch/batch.js';
import { type Shard, ShardReader } from '../batch/reader.js';
import { fromBytesText } from '../format/header.js';
import { newTotals } from '../totals.js';
import { fieldsStage, parseFieldRules } from './fields.js';
import { type Field, nameOf, type OpenSample, readField } from './stage.js';

const MAX_SHARDS = 4;
const MAX_SAMPLES = 64;

type Settings = StillSettings & { fields?: readonly string[] };

async function refuseInBatch(batch: Batch, label: string, settings: Settings): Promise<void> {
  const rules = parseBoxRules(settings.boxes);
  const looksAtJson = !settings.boxes?.includes('none');
  const chooseFields = settings.fields && fieldsStage(parseFieldRules(settings.fields));
  for (let index = 0; index < Math.min(MAX_SAMPLES, batch.ends.length); index++) {
    const key = keyOf(batch, index);
    const fields = membersIn(batch, index).map((member) => ({
      name: fieldOf(member),
      content: { member, bytes: batch.bytes },
    }));
    const samples: OpenSample[] = chooseFields ? await chooseFields({ key, fields }, newTotals()) : [{ key, fields }];
    const jsons = samples.flatMap((sample) => sample.fields).filter(({ name }) => isJsonName(name));
    const mayBeLeft = samples.some((sample) => sample.fields.some((field) => mayBeLeftBehind(nameOf(field))));
    const seemsToHold = (field: Field): boolean => seemsToHoldCoordinates(nameOf(field), readField(field), rules);
    if (!(index === 0 && mayBeLeft) && !(looksAtJson && jsons.some(seemsToHold))) continue;
    try {
      await (await import('./images.js')).imagesStage(settings, true)(samples[0], newTotals());
    } catch (error) {
      // Coordinates that do not fit their layout need another flag too.
      throw new RefusedError(`${label}: sample ${fromBytesText(key)}: ${faultOf(error).message}`);
    }
  }
}

/** A stream, which has no size, can be read only once. */
export async function refuseUnnamedBoxes(
  { source, sizes }: { source: { groups: Shard[][] }; sizes: (number | undefined)[] },
  settings: Settings,
  { signal }: Control,
): Promise<void> {
  const shards = source.groups.flatMap((group) => group.slice(0, 1)).filter(({ index }) => sizes[index] !== undefined);
  for (const shard of shards.slice(0, MAX_SHARDS)) {
    const reader = new ShardReader(shard, { signal });
    try {
      for await (const batch of reader) {
        await refuseInBatch(batch, shard.label, settings);
        break;
      }
    } catch (error) {
      // Damage is the job's to report.
      if (error instanceof RefusedError) throw error;
      signal?.throwIfAborted();
    } finally {
      await reader.close();
    }
  }
}
