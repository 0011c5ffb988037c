// What a worker of `probe` or `shots` does with one video.
import { existsSync, rmSync } from 'node:fs';
import { loadAddon } from '../../image/addon.js';
import type { Size } from '../../image/geometry.js';
import { type Measures, plainMeasures } from '../../image/measures.js';
import type { WorkerContext } from '../../io/pool/serve.js';
import type { FrameConsumer } from '../../video/consume/consumer.js';
import type { DecoderSettings, VideoBytes } from '../../video/decoder.js';
import { Extractor, type ExtractorSettings, type VideoPart } from '../../video/extractor.js';
import { probeVideo, rateOf, type VideoFacts, writtenSize } from '../../video/probe/facts.js';
import { startsInTable, WatchedDecoder } from '../../video/probe/watched.js';
import type { Division } from '../../video/prune/divide.js';
import type { PacketTable } from '../../video/prune/plan.js';
import type { FrameStarts } from '../../video/select/frame-starts.js';
import type { Sampling } from '../../video/select/selection.js';
import { findGaps } from '../../video/shots/cuts.js';
import { findShots, withTimeline } from '../../video/shots/find.js';
import type { Shot, ShotSettings } from '../../video/shots/shot.js';
import { sketchWriter } from '../../video/shots/sketches.js';
import type { Timeline } from '../../video/shots/timeline.js';
import { startDecoder, startOptimizing } from '../../video/start-decoder.js';

export interface ShotsTask {
  source: VideoBytes;
  /** The paths for the sketches of the first pass, and for those of the second, which fills the gaps around cuts. */
  sketches: [first: string, second: string];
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
  sketchPart(source: VideoBytes, part: VideoPart, path: string, isFilling: boolean): Promise<Size | null>;
  /** The frames for the second pass, once the sketches of the first have been joined. */
  findGaps(task: ShotsTask): number[];
  /** Once both passes are done. */
  shotsOfParts(task: ShotsTask, table: PacketTable, size: Size): Promise<VideoShots>;
}

const extracting = (sampling: Sampling): ExtractorSettings => ({
  selection: { sampling, startSeconds: 0 },
  prune: true,
  allowDamaged: false,
});
const REFERENCES = extracting({ by: 'references' });
const EVERY_FRAME = extracting({ by: 'every', step: 1 });

function startSketches(path: string, measures: Measures, isFilling: boolean): FrameConsumer<{ size: Size }> {
  startOptimizing();
  rmSync(path, { force: true }); // an earlier pass, or a worker that died, may have left some
  const writer = sketchWriter(path, measures, isFilling);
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
  let loaded: Measures | undefined;
  const measures = (): Measures => (loaded ??= loadAddon().addon ?? plainMeasures);
  const read = <T>(paths: readonly string[], action: (timeline: Timeline) => T): T =>
    withTimeline(paths, measures(), context.onProgress, action);
  const conclude = ({ sketches, settings }: ShotsTask, starts: FrameStarts, size: Size): VideoShots => ({
    ...size,
    fps: rateOf(starts),
    shots: read(sketches.filter(existsSync), (timeline) => findShots(timeline, starts, settings)),
  });
  const gapsIn = ({ sketches, settings }: ShotsTask): number[] =>
    read([sketches[0]], (timeline) => findGaps(timeline, settings.sensitivity));
  const sketchPart: TablesService['sketchPart'] = async (source, part, path, isFilling) => {
    const start = (): ReturnType<typeof startSketches> => startSketches(path, measures(), isFilling);
    return (await new Extractor(REFERENCES, decoder).extractPart(source, start, part))?.size ?? null;
  };

  async function shots(
    task: ShotsTask,
    division: Division | undefined,
    frames = REFERENCES,
  ): Promise<VideoShots | VideoPart[]> {
    const {
      source,
      sketches: [first, second],
    } = task;
    rmSync(second, { force: true });
    const watched = new WatchedDecoder(decoder);
    const made = await new Extractor(frames, watched.decoder).extract(
      source,
      () => startSketches(first, measures(), false),
      division,
    );
    if (Array.isArray(made)) return made;
    const gaps = made.frames.length < made.sourceFrames ? gapsIn(task) : [];
    if (gaps.length > 0 && !(await sketchPart(source, { table: watched.table!, frames: gaps }, second, true)))
      return shots(task, undefined, EVERY_FRAME);
    return conclude(task, watched.starts(made.timestamps), made.size);
  }

  return {
    probe(source, isDeep) {
      startOptimizing();
      return probeVideo(decoder, source, isDeep);
    },
    shots: (task, division) => shots(task, division),
    sketchPart,
    findGaps: gapsIn,
    shotsOfParts: async (task, table, size) => conclude(task, await startsInTable(decoder, task.source, table), size),
  };
}
