// From an option to a Python parameter: its annotation, and the form in _arguments.py that makes words of its value.
// The option's type gives the shape. What a type cannot say, such as whether a number is whole, is tried on the option.
import { TypeFlags } from 'typescript/sync';
import { KEYWORDS, membersOf, snakeCase } from './source.js';

/** What the flag's reader makes of these words, or undefined if it refuses them. */
function tryWords(option, ...words) {
  try {
    return option.parse(words, option.flag);
  } catch {
    return undefined;
  }
}

function accepts(option, word) {
  try {
    option.check(option.parse([word], option.flag), option.flag);
    return true;
  } catch {
    return false;
  }
}

const takesFractions = (option) => [0, 1, 10, 100, 1e3, 1e4, 1e6].some((whole) => accepts(option, `${whole}.5`));

/** The annotation and the spelling of one value. */
function scalarOf(option, types) {
  const has = (flags) => types.some((type) => type.flags & flags);
  const choices = types.filter((type) => type.isStringLiteralType()).map(({ value }) => JSON.stringify(value));
  const literal = choices.length > 0 ? [`Literal[${choices.join(', ')}]`] : [];
  const isText = has(TypeFlags.String | TypeFlags.TemplateLiteral);
  if (types.every(({ flags }) => flags & TypeFlags.BooleanLike)) return ['bool', 'switch'];
  if (types.length === 1 && types[0].getProperty('width')) return ['Pixels', 'pixels'];
  if (has(~(TypeFlags.StringLike | TypeFlags.Number)))
    throw new Error(`--${option.flag} has a type that scripts/python-api/parameters.js does not know`);
  if (has(TypeFlags.Number)) {
    const hasUnits = option.kind === 'size' || accepts(option, '1:30');
    const number = option.kind !== 'size' && takesFractions(option) ? 'float' : 'int';
    const others = isText || hasUnits ? ['str'] : literal;
    return [[number, ...others].join(' | '), others.length > 0 ? 'number_or_text' : 'number'];
  }
  if (!isText) return [literal[0], 'text'];
  if (option.holds === 'text' || !has(TypeFlags.String)) return [[...literal, 'str'].join(' | '), 'text'];
  return ['StrPath', option.holds === 'program' ? 'program' : 'path'];
}

function shapeOf(option, checker) {
  const types = membersOf(option.type);
  const list = types.find((type) => checker.isArrayType(type));
  if (list && option.holds === 'program') return ['Sequence[StrPath | float]', 'a.command_line'];
  if (list) {
    const [item, spelling] = scalarOf(option, membersOf(checker.getTypeArguments(list)[0]));
    const isSplit = spelling === 'number' || tryWords(option, '1,2')?.length === 2;
    if (!isSplit) return [`${item} | Iterable[${item}]`, `a.each(a.${spelling})`];
    if (['path', 'text'].includes(spelling)) return ['str | int | Iterable[str | int]', 'a.joined(a.number_or_text)'];
    return [`${item}${spelling === 'number' ? ' | str' : ''} | Iterable[${item}]`, `a.joined(a.${spelling})`];
  }
  const pair = tryWords(option, 'name=1')?.name;
  if (pair === 1) return ['Mapping[str, float]', 'a.shares'];
  if (pair === '1') return ['Mapping[str, StrPath | float]', 'a.pairs'];
  const [annotation, spelling] = scalarOf(option, types);
  return [annotation, `a.one(a.${spelling})`];
}

const pythonName = (name) => (KEYWORDS.has(name) ? `${name}_` : name);

/** A help or a default, in the words of Python. */
const reword = (help, options) =>
  help
    .replace(/[;,] may be repeated/, '')
    .replace('N or WIDTHxHEIGHT', 'N or (width, height)')
    .replace(/\b([A-Z]+)=([A-Z]+)\b/, '{$1: $2}')
    .replace(/\btrain=(\d+),val=(\d+)/, '{"train": $1, "val": $2}')
    .replace(/: 1 or 0(.*)\b1\b/, '$1True')
    .replace(/(?<![\w-])(?:--(no-)?([a-z][a-z-]*)|-([a-z])\b)/g, (spelled, no, flag, letter) => {
      const option = options.find((one) => one.flag === flag || one.aliases?.includes(letter));
      return option ? `\`${nameOf(option)}${no ? '=False' : ''}\`` : spelled;
    });

const nameOf = ({ key, flag, only }) => pythonName(snakeCase(only === 'cli' ? flag : key));

function defaultOf(option) {
  const value = option.shownDefault ?? option.default;
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  return value === '-' ? undefined : value;
}

/** The bare arguments come first, and then what is required. */
export function parametersOf(options, checker) {
  const rank = ({ isPositional, isRequired }) => (isPositional ? 0 : isRequired ? 1 : 2);
  return options
    .filter(({ only, isForTerminal }) => only !== 'library' && !isForTerminal)
    .sort((a, b) => rank(a) - rank(b))
    .map((option) => {
      const [annotation, form] = shapeOf(option, checker);
      const shown = defaultOf(option);
      const help = `${option.help.replace(/\.$/, '')}.${shown === undefined ? '' : ` Default: ${shown}.`}`;
      return { ...option, name: nameOf(option), annotation, form, help: reword(help, options) };
    });
}
