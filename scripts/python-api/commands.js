// _commands.py, with a function for each command, and __init__.py.
import { parametersOf } from './parameters.js';
import { reportName } from './reports.js';
import { snakeCase, wrap } from './source.js';

const HEAD = `"""A function for each command."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, Literal, cast, overload

from . import _arguments as a
from . import _rows, _run, _samples, reports
from ._arguments import Pixels, StrPath
from ._progress import ProgressOption
from ._rows import Rows`;

/** The public names that are written by hand, and their modules. */
const WRITTEN = {
  IncompleteError: 'errors',
  RefusedError: 'errors',
  ShardmillError: 'errors',
  Progress: '_progress',
  Rows: '_rows',
  entries: '_entries',
};

const PROGRESS = {
  name: 'progress',
  declaration: 'progress: ProgressOption = True',
  help: 'A function that gets each update, or False for none. Default: a tqdm bar, if tqdm is installed.',
};

const ARCHIVE_ADVICE = 'pass output="x.tar" or "x-%06d.tar", or iterate over shards with shardmill.samples()';
const TABLE_ADVICE = 'leave out output to get the rows';

const declarationOf = ({ declaration, name, annotation, isRequired }) =>
  declaration ?? `${name}: ${annotation}${isRequired ? '' : ' | None = None'}`;

function signature(name, parameters, result) {
  const lines = parameters.map(declarationOf);
  lines.splice(parameters.filter(({ isPositional }) => isPositional).length, 0, '*');
  return [`def ${name}(`, ...lines.map((line) => `    ${line},`), `) -> ${result}:`];
}

const docstring = (summary, parameters, returns) => [
  `    """${summary}.`,
  '',
  '    Args:',
  ...parameters.flatMap(({ name, help }) => wrap(`${name}: ${help}`, ' '.repeat(8), ' '.repeat(12))),
  '',
  '    Returns:',
  `        ${returns}`,
  '',
  '    Raises:',
  '        RefusedError: The call was refused, before any work.',
  '        IncompleteError: The run failed, in whole or in part. Its `report` says what is missing.',
  '    """',
];

/** The functions: the commands that the help lists, and `samples`, which has the reading half of `cat`. */
const functionsOf = (commands) =>
  commands.flatMap((command) => {
    if (command.name !== 'readSamples') return command.summary ? { ...command, python: snakeCase(command.name) } : [];
    return { ...command, name: 'cat', python: 'samples', summary: 'Iterate over the samples that `cat` would write' };
  });

function writeFunction(command, checker) {
  const { name, python, summary } = command;
  const own = parametersOf(command.options, checker);
  const output = own.find((one) => one.name === 'output');
  const givesRows = /JSON Lines on stdout/.test(output?.shownDefault);
  if (output) {
    const isArchive = /(^|\s)-[ ,]/.test(output.help);
    output.form = `a.output(${JSON.stringify(givesRows ? TABLE_ADVICE : isArchive ? ARCHIVE_ADVICE : 'name a path')})`;
    output.help = output.help.replace(/(?<=^|\s)-, |, -(?= )/, '').replace('JSON Lines on stdout', 'return the rows');
  }
  const parameters = [...own, PROGRESS];
  const table = `_${python.toUpperCase()}`;
  const flags = own.map((one) => `    "${one.name}": (${one.isPositional ? 'None' : `"${one.flag}"`}, ${one.form}),`);
  const report = `reports.${reportName(command)}`;
  const run = `    return cast("${report}", _run.run(_words, progress))`;
  const sources = own.filter((one) => one.name === 'inputs' || one.namesInputs).map((one) => `${one.name}=${one.name}`);
  const checks = [
    ...(sources.length > 1 ? [`    a.require_inputs(${sources.join(', ')})`] : []),
    ...(output?.default === '-' ? ['    if output is None:', '        output = "-"'] : []),
  ];
  const define = (result, returns, ...body) =>
    [
      ...signature(python, parameters, result),
      ...docstring(summary, parameters, returns),
      ...checks,
      `    _words = a.words_of("${name}", ${table}, locals())`,
      ...body,
    ].join('\n');
  const overload = (declaration, result) => {
    const narrowed = parameters.map((one) => (one === output ? { declaration } : one));
    return `@overload\n${signature(python, narrowed, result).join('\n')} ...`;
  };

  const blocks = [[`${table}: a.Flags = {`, ...flags, '}'].join('\n')];
  if (python === 'samples') {
    const returns = 'A dict for each sample, with its `__key__` and the bytes of each field.';
    blocks.push(
      define('Generator[dict[str, Any], None, None]', returns, '    return _samples.samples(_words, progress)'),
    );
  } else if (givesRows) {
    const rows = '    if output is None:\n        return _rows.rows(_words, progress)';
    blocks.push(
      overload('output: None = None', 'Rows'),
      overload('output: StrPath', report),
      define(`Rows | ${report}`, 'The report, or with no `output` the rows, as a list of dicts.', rows, run),
    );
  } else
    blocks.push(
      define(report, name === 'status' ? 'The report. Its `ok` says whether the job is complete.' : 'The report.', run),
    );
  return blocks;
}

export const writeCommands = (commands, checker) =>
  `${[HEAD, ...functionsOf(commands).flatMap((command) => writeFunction(command, checker))].join('\n\n\n')}\n`;

export function writeInit(commands) {
  const homes = [...Object.entries(WRITTEN), ...functionsOf(commands).map(({ python }) => [python, '_commands'])];
  const lines = (line) => homes.map(([name, home]) => line(name, home)).join('\n');
  return `"""Prepares training data. A function that returns has done everything; otherwise it raises."""

__all__ = [
${lines((name) => `    "${name}",`)}
    "reports",
]

# Each name is loaded when it is first used, since the command and fanout's workers start through this file too.
_HOMES = {
${lines((name, home) => `    "${name}": ".${home}",`)}
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import reports
${lines((name, home) => `    from .${home} import ${name}`)}
else:
    def __getattr__(name):
        from importlib import import_module

        if name == "reports":
            return import_module(".reports", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'shardmill' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__():
        return sorted({*globals(), *__all__})
`;
}
