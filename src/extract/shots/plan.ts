// `clips --shots`: what one call adds to the cutting of named videos.
import { refuseValue } from '../../options/checks.js';
import type { CLIPS } from '../../options/commands/clips.js';
import type { CheckedOf } from '../../options/table.js';
import type { Item, JobReport } from '../../job/types.js';
import { openJob } from '../../job/store/open.js';
import type { Extraction } from '../extraction.js';
import type { ExtractKind } from '../kind-types.js';
import type { ClipsReport } from '../report.js';
import { videoRequestOf } from '../sources/inputs.js';
import type { Video } from '../sources/video.js';
import { checkAgainst } from '../tables/against.js';
import { filterOf } from '../tables/rows.js';
import { SHOT_TABLE } from '../tables/shot-table.js';
import type { Shape } from '../tables/subject.js';
import type { Summary } from './choice-file.js';
import { type ShotsCache, summaryOf, tablePathOf } from './chosen.js';
import { afterShots, planSearch } from './kind.js';
import { chooseBase } from './names.js';
import { searchVideos } from './to-archive.js';
import { TO_FOLDER } from './to-folder.js';
import { TO_SHARDS } from './to-shards.js';

export interface ShotSearch {
  namesFrom: string;
  /** For a single archive: the videos with their clips. */
  search(videos: readonly Video[]): AsyncIterable<Video[]>;
  /** For a job: it, with the search before the phases that cut. */
  plan(cutting: Item[][]): Promise<{ kind: ExtractKind; phases: Item[][]; cache: ShotsCache }>;
}

export async function planShots(
  extraction: Extraction,
  options: CheckedOf<typeof CLIPS>,
  labels: Parameters<Extraction['planVideos']>[0],
  found: Pick<ClipsReport, 'shots' | 'filteredRows'>,
): Promise<() => Promise<JobReport>> {
  const { minSeconds, maxSeconds = Infinity, where, signal, onNotice, onProgress } = options;
  const { folder, settings, tuning, temp, tally } = extraction;
  if (maxSeconds < (minSeconds ?? 0)) refuseValue('--max-seconds', 'at least --min-seconds', maxSeconds);
  const shape: Shape = { minSeconds, where };
  filterOf(SHOT_TABLE, shape);
  const table = folder === undefined ? null : tablePathOf({ folder });
  for (const name of new Set(options.against))
    (shape.against ??= []).push(await checkAgainst(name, table ?? '', options));
  const report = ({ counts, filteredRows }: Summary): void =>
    void Object.assign(found, { shots: { ...counts, table }, filteredRows });
  const onChosen = (summary: Summary): void => {
    report(summary);
    tally.made += summary.counts.videosWithoutClips;
  };
  const cutter = extraction.folderKind ? TO_FOLDER : TO_SHARDS;
  const cache: ShotsCache = {};
  const work = await extraction.planVideos(labels, {
    namesFrom: chooseBase(videoRequestOf(options), folder),
    search: (videos) => searchVideos(videos, { settings, tuning, shape, temp, onChosen, signal, onNotice, onProgress }),
    plan: async (cutting) => ({
      kind: afterShots(cutter),
      phases: await planSearch(cutter, cutting, shape, cache),
      cache,
    }),
  });
  return async () => {
    const done = await work();
    const job = folder === undefined || options.dryRun ? undefined : openJob(folder);
    const summary = job && summaryOf({ job, cache, tuning: {} });
    if (summary) report(summary);
    return done;
  };
}
