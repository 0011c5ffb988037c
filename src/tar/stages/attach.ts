// --attach: adds files as fields.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { fromBytesText, toBytesText } from '../format/header.js';
import { keyLength } from '../format/names.js';
import { type Field, findField, type Stage } from './stage.js';
import { addKeys } from './tally.js';

export function attachStage(folder: string, dropsUnmatched: boolean): Stage {
  return (sample, tally) => {
    if (!sample.attachments) {
      tally.unmatched.samples = addKeys(tally.unmatched.samples, [fromBytesText(sample.key)]);
      if (dropsUnmatched) tally.dropped.joinType++;
      return dropsUnmatched ? [] : [sample];
    }
    const fields: Field[] = [...sample.fields];
    for (const file of sample.attachments) {
      const [path, name] = [join(folder, file), toBytesText(file.slice(keyLength(file) + 1))];
      if (findField({ ...sample, fields }, name.toLowerCase()))
        throw new Error(`it has the field of ${path} already; rename the file, or drop the field in an earlier cat`);
      fields.push({ name, content: { span: { path, offset: 0, size: statSync(path).size } } });
    }
    return [{ ...sample, fields }];
  };
}
