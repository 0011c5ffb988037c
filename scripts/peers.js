// Installs the programs that the tests check our output with. Users need none of them.
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { condaInstall, run, say, toolsFolder, works } from './system.js';

const PACKAGES = ['pillow', 'numpy', 'pyarrow', 'webdataset', 'datasets'];
const folder = toolsFolder('peers');

export const peerPython = process.env.SHARDMILL_TEST_PYTHON ?? join(folder, 'bin/python');

const areThere = () =>
  works(
    peerPython,
    '-c',
    'import PIL, numpy, pyarrow, webdataset; import importlib.util as u; assert u.find_spec("datasets")',
  );

function pipInstall() {
  if (!works('python3', '-c', 'import venv, ensurepip')) return false;
  say(`installing with pip into ${folder}: ${PACKAGES.join(' ')}`);
  const options = ['--quiet', '--disable-pip-version-check', '--retries', '1'];
  return (
    run('python3', ['-m', 'venv', '--clear', folder]) &&
    run(peerPython, ['-m', 'pip', 'install', ...options, ...PACKAGES])
  );
}

/** Gives whether the Python readers are there. A Python that the user named is never changed. */
export function providePythonPeers() {
  if (areThere()) return true;
  if (process.env.SHARDMILL_TEST_PYTHON !== undefined) {
    say(`SHARDMILL_TEST_PYTHON must name a Python with ${PACKAGES.join(', ')}`);
    return false;
  }
  for (const install of [() => condaInstall('peers', ['python=3.12', ...PACKAGES]), pipInstall]) {
    if (install() && areThere()) return true;
    // Tests take any Python in this folder for one with the readers.
    rmSync(folder, { recursive: true, force: true });
  }
  return false;
}

/** A program for the checks and tests of the Python module. Their Python is the oldest that it runs on. */
export const pythonTool = (name) => join(toolsFolder('python'), 'bin', name);

export const providePythonTools = () =>
  ['ruff', 'mypy', 'pytest'].every((name) => existsSync(pythonTool(name))) ||
  condaInstall('python', ['python=3.9', 'pip', 'pytest', 'tqdm', 'pandas', 'mypy=1.17', 'ruff=0.16']);

export const minioProgram = join(toolsFolder('minio'), 'bin/minio');

/** Gives whether MinIO, the object store of the tests, is there. */
export const provideMinio = () => existsSync(minioProgram) || condaInstall('minio', ['minio-server']);

/** Debian's python3-opencv is for this one. */
export const OPENCV_PYTHON = '/usr/bin/python3';

export const torchPython = process.env.TORCHCODEC_PYTHON ?? join(toolsFolder('bench'), 'bin/python');

/** Gives whether torchcodec and PyAV are there. They are large, so only CI and the benchmarks ask for them. */
export function provideTorch() {
  const isThere = () => works(torchPython, '-c', 'import av, torchcodec, torchvision, webdataset');
  return (
    isThere() ||
    (condaInstall('bench', ['python=3.12', 'pytorch-cpu', 'torchvision', 'torchcodec', 'av', 'webdataset']) &&
      isThere())
  );
}
