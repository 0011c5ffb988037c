// The commands as the source has them: their tables, and the types of their options and reports. No build is needed.
import { join } from 'node:path';
import { API, TypeFlags } from 'typescript/sync';
import { importModules, readCommands } from '../option-tables.js';
import { root } from '../system.js';

export const snakeCase = (name) => name.replace(/[A-Z]/g, '_$&').replace(/[ -]/g, '_').toLowerCase();
export const pascalCase = (name) => name.replace(/(?:^|[^a-z\d]+)([a-z\d])/gi, (_, first) => first.toUpperCase());
export const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally for from global if
  import in is lambda nonlocal not or pass raise return try while with yield`.split(/\s+/),
);

/** Lines of a docstring. */
export function wrap(text, indent, hanging = indent) {
  const lines = [];
  for (const word of text.replace(/\\|"(?="|$)/g, '\\$&').split(/\s+/)) {
    if (lines.length > 0 && lines.at(-1).length + word.length < 112) lines[lines.length - 1] += ` ${word}`;
    else lines.push((lines.length > 0 ? hanging : indent) + word);
  }
  return lines;
}

/** The members of a union, or the type alone, without undefined. */
export const membersOf = (type) =>
  (type.isUnionType() ? type.getTypes() : [type]).filter(({ flags }) => !(flags & TypeFlags.Undefined));

async function findCommands({ program, checker }) {
  const exportOf = (path, name) => {
    const file = program.getSourceFile(join(root, path));
    return file && checker.getExportsOfModule(checker.getSymbolAtLocation(file)).find((one) => one.name === name);
  };
  const memberOf = (type, name) => checker.getTypeOfSymbol(type.getProperty(name));
  const resultOf = (type) => checker.getReturnTypeOfSignature(type.getCallSignatures()[0]);

  /** It is what the library function gives, unless the command's file in src/cli exports a `PrintedReport`. */
  const reportOf = (name) => {
    const printed = exportOf(`src/cli/${name.split(' ')[0]}.ts`, 'PrintedReport');
    if (printed) return checker.getDeclaredTypeOfSymbol(printed);
    const call = exportOf('src/index.ts', name[0] + pascalCase(name).slice(1));
    if (!call) throw new Error(`src/index.ts exports no function for "${name}"`);
    return checker.getAwaitedType(resultOf(checker.getTypeOfSymbol(call)));
  };

  const [{ COMMON, flagOf }] = await importModules(['src/options/table.ts']);
  const optionsOf = (table, type) =>
    Object.entries(table).map(([key, option]) => ({
      ...option,
      key,
      flag: flagOf(key, option),
      type: resultOf(memberOf(memberOf(type, key), 'parse')),
    }));
  const common = optionsOf(COMMON, checker.getTypeOfSymbol(exportOf('src/options/table.ts', 'COMMON')));

  return (await readCommands()).map((command) => {
    const type = memberOf(checker.getTypeOfSymbol(exportOf(command.path, command.exported)), 'options');
    const options = [...optionsOf(command.options, type), ...common];
    return { ...command, options, report: command.summary ? reportOf(command.name) : undefined };
  });
}

/** The types can be asked about only while `use` runs. */
export async function withCommands(use) {
  const api = new API({ cwd: root });
  try {
    const [project] = api.createSnapshot({ openProjects: [join(root, 'tsconfig.json')] }).getProjects();
    return use(await findCommands(project), project.checker);
  } finally {
    api.close();
  }
}
