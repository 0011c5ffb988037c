// The Python that has torchcodec.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { condaInstall, toolsFolder, works } from '../scripts/system.js';

export const TORCH_PYTHON = process.env.TORCHCODEC_PYTHON ?? join(toolsFolder('bench'), 'bin/python');

export function provideTorch() {
  const isThere = () => works(TORCH_PYTHON, '-c', 'import torchcodec, torchvision, webdataset');
  if (isThere()) return;
  condaInstall('bench', ['python=3.12', 'pytorch-cpu', 'torchvision', 'torchcodec', 'webdataset']);
  assert.ok(isThere(), 'torchcodec is missing: install micromamba, or set TORCHCODEC_PYTHON');
}
