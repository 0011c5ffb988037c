// reports.py: a TypedDict for the JSON of each report. A type that JSON would not keep is an error.
import { SymbolFlags, TypeFlags } from 'typescript/sync';
import { KEYWORDS, membersOf, pascalCase, wrap } from './source.js';

export const reportName = (command) => `${pascalCase(command.name)}Report`;

const HEAD = `"""The reports that the functions return. Keys are those of --json. A count is an int, though typed as a float."""

from typing import Any, Literal, Optional, TypedDict, Union
`;

/** Python 3.9 has no NotRequired, so the keys that are always there get a base class. */
function declare(name, fields) {
  const isPlain = ({ key }) => /^[a-z]\w*$/i.test(key) && !KEYWORDS.has(key);
  const parts = [false, true].flatMap((isOptional) =>
    [false, true]
      .map((plain) => fields.filter((field) => field.isOptional === isOptional && isPlain(field) === plain))
      .filter((part) => part.length > 0),
  );
  const names = parts.map((part, i) => (i === parts.length - 1 && isPlain(part[0]) ? name : `_${name}${i + 1}`));
  const blocks = parts.map((part, i) => {
    const total = part[0].isOptional ? ', total=False' : '';
    if (!isPlain(part[0])) {
      const items = part.map(({ key, annotation }) => `${JSON.stringify(key)}: ${annotation}`);
      return `${names[i]} = TypedDict("${names[i]}", {${items.join(', ')}}${total})`;
    }
    const bases = names[i] === name && i > 0 ? names.slice(0, i).join(', ') : 'TypedDict';
    const lines = part.flatMap(({ key, annotation, help }) => [
      `    ${key}: ${annotation}`,
      ...(help ? [`    """${wrap(help, '', '    ').join('\n')}"""`] : []),
    ]);
    return [`class ${names[i]}(${bases}${total}):`, ...lines].join('\n');
  });
  return names.includes(name) ? blocks : [...blocks, `class ${name}(${names.join(', ') || 'TypedDict'}):\n    pass`];
}

export function writeReports(commands, checker) {
  const reported = commands.filter(({ report }) => report);
  const blocks = [];
  const nameById = new Map();
  const taken = new Set(['Warning', ...reported.map(reportName)]);

  /** The type's own name if it has one that is free, else one from where it is used. */
  function newName(type, place) {
    const own = (type.getAliasSymbol() ?? type.getSymbol())?.name ?? '';
    const isOwn = /^[A-Z]/.test(own) && type.getAliasTypeArguments().length === 0 && !taken.has(own);
    let name = isOwn ? own : place;
    while (taken.has(name)) name += '_';
    taken.add(name);
    return name;
  }

  function define(type, name) {
    nameById.set(type.id, `"${name}"`); // for a type that holds itself
    const fields = type.getProperties().map((property) => {
      const own = checker.getTypeOfSymbol(property);
      return {
        key: property.name,
        annotation: annotate(own, name.replace(/Report$/, '') + pascalCase(property.name)),
        isOptional:
          (property.flags & SymbolFlags.Optional) !== 0 ||
          (own.isUnionType() && membersOf(own).length < own.getTypes().length),
        help: checker.getDocumentationCommentOfSymbol(property).trim(),
      };
    });
    blocks.push(...declare(name, fields));
    nameById.set(type.id, name);
    return name;
  }

  function annotateOne(type, place) {
    const { flags } = type;
    if (flags & TypeFlags.BooleanLike) return 'bool';
    if (flags & TypeFlags.NumberLike) return 'float';
    if (flags & TypeFlags.StringLike) return 'str';
    if (flags & (TypeFlags.Unknown | TypeFlags.Any) && !type.isErrorType()) return 'Any';
    if (!(type.isObjectType() || type.isIntersectionType()) || type.getCallSignatures().length > 0)
      throw new Error(`${place} is ${checker.typeToString(type)}, which JSON does not keep`);
    if (checker.isArrayType(type) || checker.isTupleType(type))
      return `list[${unionOf(checker.getTypeArguments(type).flatMap(membersOf), place)}]`;
    const values = type.getStringIndexType() ?? type.getNumberIndexType();
    if (values && type.getProperties().length === 0) return `dict[str, ${annotate(values, place)}]`;
    return nameById.get(type.id) ?? define(type, newName(type, place));
  }

  function unionOf(types, place) {
    const choices = types.filter((type) => type.isStringLiteralType()).map(({ value }) => JSON.stringify(value));
    const rest = types.filter((type) => !type.isStringLiteralType() && !(type.flags & TypeFlags.Null));
    const all = [...new Set(rest.map((type) => annotateOne(type, place)))];
    if (choices.length > 0) all.push(`Literal[${choices.join(', ')}]`);
    if (all.length === 0) return 'None';
    const union = all.length > 1 ? `Union[${all.join(', ')}]` : all[0];
    return types.some(({ flags }) => flags & TypeFlags.Null) ? `Optional[${union}]` : union;
  }

  const annotate = (type, place) => unionOf(membersOf(type), place);

  for (const command of reported) {
    const { report } = command;
    const name = reportName(command);
    if (report.isUnionType() || nameById.has(report.id)) blocks.push(`${name} = ${annotate(report, name)}`);
    else define(report, name);
  }
  return `${[HEAD.trimEnd(), ...blocks].join('\n\n\n')}\n`;
}
