// What the trainers of video models expect of a clip. `--for` stands for these flags, and `probe --for` checks the rules.
import { choice } from './kinds.js';

interface Trainer {
  fps: number;
  /** A clip has a multiple of this many frames, and one more. */
  frameStep: number;
  /** Each side is a multiple of this. */
  sideStep: number;
  frameCounts: number[];
  buckets: string;
  /** Whether it may train on the sound. */
  hasSound: boolean;
}

export const TRAINERS = {
  wan: {
    fps: 16,
    frameStep: 4,
    sideStep: 16,
    frameCounts: [33, 49, 65, 81],
    buckets: '832x480,480x832,624x624',
    hasSound: false,
  },
  hunyuan: {
    fps: 24,
    frameStep: 4,
    sideStep: 16,
    frameCounts: [33, 65, 97, 129],
    buckets: '960x544,544x960,720x720',
    hasSound: false,
  },
  ltx: {
    fps: 25,
    frameStep: 8,
    sideStep: 32,
    frameCounts: [49, 73, 97, 121],
    buckets: '768x448,448x768,576x576',
    hasSound: true,
  },
} satisfies Record<string, Trainer>;

export type TrainerName = keyof typeof TRAINERS;

export const trainer = choice(...(Object.keys(TRAINERS) as TrainerName[]));
