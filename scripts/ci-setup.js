// Installs what CI needs beyond the ordinary set-up, so that no test has a reason to skip.
import './setup.js';
import { provideFfmpeg } from './ffmpeg.js';
import { provideMinio, providePythonPeers, providePythonTools, provideTorch } from './peers.js';
import { aptInstall, say, works } from './system.js';

// A compiler and an emulator for Arm, to test the NEON code.
const arm = ['gcc-aarch64-linux-gnu', 'libc6-dev-arm64-cross', 'qemu-user'];
const packages = [
  'zstd',
  'xz-utils',
  'bzip2',
  'procps',
  'slurm-wlm',
  'munge',
  'iproute2',
  'python3-opencv',
  ...(process.arch === 'x64' ? arm : []),
];

provideFfmpeg();
const missing = packages.filter((name) => !works('dpkg', '-s', name));
const fromConda = [providePythonPeers, providePythonTools, provideMinio, provideTorch];
if ((missing.length > 0 && !aptInstall(missing)) || !fromConda.every((provide) => provide())) {
  say('CI needs root, apt and micromamba');
  process.exit(1);
}
