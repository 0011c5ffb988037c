// --attach: adds files as fields.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { fromBytesText, toBytesText } from '../format/header.js';
import { unescapeKey, withoutDot } from '../format/names.js';
import { addKeys } from '../totals.js';
import { type Field, findField, type Stage } from './stage.js';

/** A sample is unmatched unless every folder has a file for it, as in a join. */
export function attachStage(folders: readonly string[], dropsUnmatched: boolean): Stage {
  return (sample, tally) => {
    const attachments = sample.attachments!;
    if (attachments.some((files) => files.length === 0)) {
      tally.unmatched.samples = addKeys(tally.unmatched.samples, [fromBytesText(sample.key)]);
      if (dropsUnmatched) {
        tally.dropped.joinType++;
        return [];
      }
    }
    const fields: Field[] = [...sample.fields];
    const key = withoutDot(sample.key);
    for (const [folder, file] of attachments.flatMap((files, i) => files.map((one) => [folders[i], one]))) {
      const path = join(folder, file);
      const spelled = toBytesText(file);
      const name = spelled.slice((spelled.startsWith(`${key}.`) ? key : unescapeKey(key)).length + 1);
      const earlier = findField({ ...sample, fields }, name.toLowerCase())?.content;
      if (earlier && 'span' in earlier)
        throw new Error(`${earlier.span.path} and ${path} would be the same field; rename or remove one`);
      if (earlier)
        throw new Error(`it has the field of ${path} already; rename the file, or drop the field in an earlier cat`);
      fields.push({ name, content: { span: { path, offset: 0, size: statSync(path).size } } });
    }
    return [fields.length > sample.fields.length ? { ...sample, fields } : sample];
  };
}
