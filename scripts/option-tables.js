// Reads the option tables from the source, with no build, and writes the files that are generated from them.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { root } from './system.js';

export async function importModules(paths) {
  const contents = paths.map((path, i) => `export * as m${i} from './${path}';`).join('\n');
  const options = { stdin: { contents, resolveDir: root }, bundle: true, format: 'esm', platform: 'node' };
  const { outputFiles } = await build({ ...options, write: false });
  const all = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
  return paths.map((_, i) => all[`m${i}`]);
}

/** Sorted by name, each with the `path` of its file and the name that it is `exported` under. */
export async function readCommands() {
  const paths = readdirSync(join(root, 'src/options/commands')).map((file) => `src/options/commands/${file}`);
  const commands = (await importModules(paths)).flatMap((module, i) =>
    Object.entries(module)
      .filter(([, value]) => value?.examples && value.options)
      .map(([exported, command]) => ({ ...command, path: paths[i], exported })),
  );
  return commands.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Under --check it writes nothing, and fails the script if the file is stale. */
export function writeGenerated(name, text) {
  const path = join(root, name);
  if (existsSync(path) && readFileSync(path, 'utf8') === text) return;
  if (process.argv.includes('--check')) {
    console.error(`${name} is stale; run "node scripts/${basename(process.argv[1])}"`);
    process.exitCode = 1;
  } else writeFileSync(path, text);
}
