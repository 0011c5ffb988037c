// Checks that the generated Python is fresh, the format and lints of all Python, and the module's types.
// --format rewrites the files instead.
import { providePythonTools, pythonTool } from './peers.js';
import { run, say } from './system.js';

if (!providePythonTools()) {
  say('the checks of the Python code need micromamba, mamba or conda');
  process.exit(1);
}
const SETTINGS = 'python/pyproject.toml';
const ruff = (...args) =>
  run(pythonTool('ruff'), [...args, '--quiet', '--no-cache', '--config', SETTINGS, 'python', 'test', 'bench']);
const mypy = () =>
  run(pythonTool('mypy'), [
    '--config-file',
    SETTINGS,
    '--cache-dir',
    '.tools/mypy',
    '--no-error-summary',
    'python/shardmill',
  ]);
const isFresh = () => run(process.execPath, ['scripts/python-api.js', '--check']);

const isWell = process.argv.includes('--format')
  ? ruff('format')
  : isFresh() && ruff('format', '--check') && ruff('check') && mypy();
process.exitCode = isWell ? 0 : 1;
