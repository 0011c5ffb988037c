// Scales and encodes each image field.
import { concerning, faultOf } from '../../io/faults.js';
import { StillConverter } from '../../image/converter.js';
import { isStillName, type StillSettings } from '../../image/settings.js';
import { fromBytesText } from '../format/header.js';
import { type Field, readField, type Stage } from './stage.js';

export function imagesStage(settings: StillSettings, dropsUndecodable: boolean): Stage {
  const converter = new StillConverter(settings);
  const convert = async (field: Field): Promise<Field> => {
    const [, stem, extension] = /^(.*\.|)([^.]*)$/s.exec(field.name)!;
    const image = await converter.convert(readField(field), extension).catch((error: unknown) => {
      throw concerning(`its ${fromBytesText(field.name)}`, error);
    });
    return image ? { name: stem + image.extension, content: { data: image.data } } : field;
  };
  return async (sample, tally) => {
    const fields: Field[] = [];
    try {
      for (const field of sample.fields) fields.push(isStillName(field.name) ? await convert(field) : field);
    } catch (error) {
      const { code, message: cause } = faultOf(error);
      if (code !== 'UNDECODABLE') throw error;
      if (!dropsUndecodable) throw new Error(`${cause}; --drop-undecodable leaves such samples out`);
      tally.undecodable.push({ key: fromBytesText(sample.key), cause });
      return [];
    }
    if (new Set(fields.map(({ name }) => name.toLowerCase())).size < fields.length)
      throw new Error('two of its images would get one name; rename one with --fields');
    if (!sample.fields.some(({ name }) => isStillName(name)))
      tally.lacking['an image'] = (tally.lacking['an image'] ?? 0) + 1;
    return [{ ...sample, fields }];
  };
}
