import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { torchPython } from '../../scripts/peers.js';
import { needs, newFolder } from '../helpers/run.js';
import { assertWholeUnlessCut } from './formats.js';

test('what PyTorch saves is whole, and never when it is cut', needs('PyTorch', existsSync(torchPython)), async () => {
  const cwd = newFolder();
  const script = `
import numpy, torch
noise = numpy.random.default_rng(0).integers(0, 255, (40, 40, 3), "uint8")
for name in ("a.pt", "a.pth.tar"): torch.save({"codes": torch.from_numpy(noise)}, name)`;
  execFileSync(torchPython, ['-c', script], { cwd });
  await assertWholeUnlessCut(cwd, 2);
});
