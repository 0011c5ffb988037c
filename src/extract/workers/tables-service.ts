// What a worker of `probe` or `shots` does with one video.
import { rmSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { loadAddon } from '../../image/addon.js';
import type { Size } from '../../image/geometry.js';
import type { WorkerContext } from '../../io/pool/serve.js';
import type { FrameConsumer } from '../../video/consume/consumer.js';
import type { DecoderSettings, VideoBytes } from '../../video/decoder.js';
import { Extractor, type ExtractorSettings, type VideoPart } from '../../video/extractor.js';
import { probeVideo, rateOf, type VideoFacts, writtenSize } from '../../video/probe/facts.js';
import { startsInTable, WatchedDecoder } from '../../video/probe/watched.js';
import type { Division } from '../../video/prune/divide.js';
import type { PacketTable } from '../../video/prune/plan.js';
import { toMicrosecond } from '../../video/select/clips.js';
import type { FrameStarts } from '../../video/select/frame-starts.js';
import { findShots } from '../../video/shots/find.js';
import type { Shot, ShotSettings } from '../../video/shots/shot.js';
import { sketchWriter } from '../../video/shots/sketches.js';
import { startDecoder } from '../../video/start-decoder.js';

export interface ShotsTask {
  source: VideoBytes;
  /** The path for the frames' sketches. */
  sketches: string;
  settings: ShotSettings;
}

export interface VideoShots extends Size {
  fps: number;
  shots: Shot[];
}

export interface TablesService {
  probe(source: VideoBytes, isDeep: boolean): Promise<VideoFacts>;
  /** If `division` finds the video worth sharing, this decodes nothing and gives the parts. */
  shots(task: ShotsTask, division?: Division): Promise<VideoShots | VideoPart[]>;
  /** Gives the size of the frames, or null if the video must be redone whole. */
  sketchPart(task: ShotsTask, part: VideoPart): Promise<Size | null>;
  /** For a video whose parts' sketches have been joined. */
  shotsOfParts(task: ShotsTask, table: PacketTable, size: Size): Promise<VideoShots>;
}

const EVERY_FRAME: ExtractorSettings = {
  selection: { sampling: { by: 'every', step: 1 }, startSeconds: 0 },
  prune: true,
  allowDamaged: false,
};

let isOptimizing = false;

/** Helpers start with the optimizing compiler off. It pays where JavaScript does the work, on packets' headers or on pixels. */
function startOptimizing(): void {
  if (!isOptimizing && process.execArgv.includes('--no-opt')) setFlagsFromString('--opt');
  isOptimizing = true;
}

function startSketches(path: string): FrameConsumer<{ size: Size }> {
  const { addon } = loadAddon();
  if (!addon) startOptimizing();
  rmSync(path, { force: true }); // an earlier pass, or a worker that died, may have left some
  const writer = sketchWriter(path, addon);
  let size: Size;
  return {
    target: writer.target,
    take(frame) {
      size ??= writtenSize(frame.picture);
      return writer.take(frame);
    },
    finish: async () => ({ ...(await writer.finish()), size }),
    abort: () => writer.abort?.(),
  };
}

export async function startTablesService(settings: DecoderSettings, context: WorkerContext): Promise<TablesService> {
  const decoder = await startDecoder(settings, context);
  const conclude = (task: ShotsTask, starts: FrameStarts, size: Size): VideoShots => ({
    ...size,
    fps: rateOf(starts),
    shots: findShots(
      task.sketches,
      toMicrosecond(starts.duration),
      task.settings,
      loadAddon().addon,
      context.onProgress,
    ),
  });
  return {
    probe(source, isDeep) {
      startOptimizing();
      return probeVideo(decoder, source, isDeep);
    },
    async shots(task, division) {
      const watched = new WatchedDecoder(decoder);
      const extractor = new Extractor(EVERY_FRAME, watched.decoder);
      const made = await extractor.extract(task.source, () => startSketches(task.sketches), division);
      return Array.isArray(made) ? made : conclude(task, watched.starts(made.timestamps), made.size);
    },
    async sketchPart({ source, sketches }, part) {
      const made = await new Extractor(EVERY_FRAME, decoder).extractPart(source, () => startSketches(sketches), part);
      return made && made.size;
    },
    shotsOfParts: async (task, table, size) => conclude(task, await startsInTable(decoder, task.source, table), size),
  };
}
