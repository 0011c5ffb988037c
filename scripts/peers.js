// Installs the programs that the tests check our output with. Users need none of them.
import { join } from 'node:path';
import { condaInstall, toolsFolder, works } from './system.js';

export const peerPython = process.env.SHARDMILL_TEST_PYTHON ?? join(toolsFolder('peers'), 'bin/python');

/** Gives whether the Python readers are there. */
export function providePythonPeers() {
  const areThere = () => works(peerPython, '-c', 'import PIL, numpy, pyarrow, webdataset');
  return (
    areThere() || (condaInstall('peers', ['python=3.12', 'pillow', 'numpy', 'pyarrow', 'webdataset']) && areThere())
  );
}
