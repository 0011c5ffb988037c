// Power cuts. The trial's folder is an ext4 disk in an image file, and what has reached that file is what a cut leaves.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { works } from '../../scripts/system.js';
import { newFolder, waitFor } from '../helpers/run.js';
import { processesOf } from './trial.js';

const run = (program, ...args) => execFileSync(program, args, { stdio: 'pipe' });

class Disk {
  isMounted = false;

  constructor(folder) {
    this.folder = folder;
    this.image = join(newFolder(), 'disk.img');
    run('truncate', '-s', '128M', this.image);
    run('mkfs.ext4', '-qF', '-b', '4096', '-E', 'lazy_itable_init=0,lazy_journal_init=0', this.image);
  }

  mount() {
    run('mount', '-o', 'loop', this.image, this.folder);
    this.isMounted = true;
  }

  unmount() {
    if (this.isMounted) run('umount', this.folder);
    this.isMounted = false;
  }

  /** Another program's fsync, or ext4's own timer, stores all new names, but not the data of the files that bear them. */
  commitJournal() {
    const path = join(this.folder, '.another-program');
    fs.writeFileSync(path, '', { flush: true });
  }

  /** A copy that still equals the image afterwards is of one instant, even if the kernel was finishing some writes. */
  takeImage() {
    do run('cp', '--sparse=always', this.image, `${this.image}.cut`);
    while (!works('cmp', '-s', this.image, `${this.image}.cut`));
  }

  bootFromImage() {
    this.unmount();
    fs.renameSync(`${this.image}.cut`, this.image);
    this.mount();
    fs.rmSync(join(this.folder, '.another-program'), { force: true });
  }

  remove() {
    this.unmount();
    fs.rmSync(this.image);
  }
}

/** It takes root, loop devices and e2fsprogs. */
export function canCutPower() {
  try {
    const disk = new Disk(newFolder());
    disk.mount();
    disk.remove();
    return true;
  } catch {
    return false;
  }
}

/** Signals every process of the trial, and any that they start meanwhile. */
function signalAll(cwd, signal) {
  const signalled = new Set();
  for (let pids; (pids = processesOf(cwd).filter((pid) => !signalled.has(pid))).length > 0;)
    for (const pid of pids) {
      signalled.add(pid);
      try {
        process.kill(Number(pid), signal);
      } catch {
        // It ended first.
      }
    }
}

async function cutPower(trial, waitsForExit) {
  const { cwd, lane, scenario } = trial;
  const disk = new Disk(cwd);
  disk.mount();
  trial.onEnd(() => disk.remove());
  fs.rmdirSync(join(cwd, 'lost+found'));
  trial.copyInputs();
  run('sync', '-f', cwd);
  const { result } = trial.start({ flags: lane.cutFlags });
  if (waitsForExit) assert.equal((await result).status, 0, `before the cut: ${(await result).stderr}`);
  else await Promise.race([sleep(trial.moment()), result]);
  signalAll(cwd, 'SIGSTOP');
  if (trial.draw(2)) disk.commitJournal();
  disk.takeImage();
  signalAll(cwd, 'SIGKILL');
  await result;
  await waitFor('its processes to end', () => processesOf(cwd).length === 0);
  // A process that is dying may still hold a file, after its environment has gone.
  await waitFor('the disk to be free', () => works('umount', cwd));
  disk.isMounted = false;
  disk.bootFromImage();
  if (scenario.has.includes('bucket')) await trial.mirror();
  return [await result];
}

const fault = (waitsForExit) => ({
  needsDisk: true,
  fits: ({ has }) => /job|tasks|bucket|http/.test(has),
  cause: /^$/,
  run: (trial) => cutPower(trial, waitsForExit),
});

export const POWER_CUTS = { 'a power cut': fault(false), 'a power cut after exit 0': fault(true) };
