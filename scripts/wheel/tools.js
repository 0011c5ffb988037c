// The programs that build and audit the wheels.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { condaInstall, toolsFolder } from '../system.js';

/** Their Python is the newest that conda-forge had. */
export const wheelTool = (name) => join(toolsFolder('wheel'), 'bin', name);

export const provideWheelTools = () =>
  ['hatchling', 'auditwheel', 'pip'].every((name) => existsSync(wheelTool(name))) ||
  condaInstall('wheel', ['python', 'pip', 'hatchling>=1.27', 'auditwheel>=6.6']);
