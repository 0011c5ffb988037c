// --fields: keeps and renames fields.
import { refuseValue } from '../../options/checks.js';
import { toBytesText } from '../format/header.js';
import { isReservedField, SOURCE_FIELD } from '../format/names.js';
import { type Field, findField, type Stage } from './stage.js';

/** Keeps the first of `from` that a sample has, under the name `to` if there is one. */
interface FieldRule {
  text: string;
  from: string[];
  to: string | undefined;
}

/** Each text is `field`, `a|b` for the first that is there, or either after `new:`. */
export function parseFieldRules(texts: readonly string[]): FieldRule[] {
  if (texts.length === 0) refuseValue('--fields', 'at least one field', '');
  const rules = texts.map((text): FieldRule => {
    const [, to, from] =
      /^(?:\.?([^:/|;]+):)?([^:/]+)$/.exec(toBytesText(text)) ?? refuseValue('--fields', 'FIELD or NEW:OLD', text);
    if (to !== undefined && isReservedField(to))
      refuseValue('--fields', "a name that Python's reader does not reserve", text);
    return { text, to, from: from.split(/[|;]/).map((field) => field.replace(/^\./, '').toLowerCase()) };
  });
  const outputs = rules.flatMap(({ to, from }) => (to === undefined ? from : [to.toLowerCase()]));
  const inputs = rules.flatMap(({ from }) => from);
  if ([outputs, inputs].some((names) => new Set(names).size < names.length))
    refuseValue('--fields', 'a list that names no field twice', texts.join());
  return rules;
}

/** `__source__` stays, but does not make a sample by itself. */
export function fieldsStage(rules: readonly FieldRule[]): Stage {
  const namesSource = rules.some(({ from, to }) => to?.toLowerCase() === SOURCE_FIELD || from.includes(SOURCE_FIELD));
  return (sample, tally) => {
    const kept = new Map<Field, Field>();
    for (const { text, from, to } of rules) {
      const field = from.map((name) => findField(sample, name)).find(Boolean);
      if (field) kept.set(field, { ...field, name: to ?? field.name });
      else tally.lacking[text] = (tally.lacking[text] ?? 0) + 1;
    }
    if (kept.size === 0) {
      tally.emptied++;
      return [];
    }
    const source = namesSource ? undefined : findField(sample, SOURCE_FIELD);
    return [
      { ...sample, fields: sample.fields.flatMap((field) => kept.get(field) ?? (field === source ? field : [])) },
    ];
  };
}
