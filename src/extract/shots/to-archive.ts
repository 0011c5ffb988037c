// Looks for the shots of a single archive. That is no job, so all that is found is temporary.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { concerning } from '../../io/faults.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import type { ExtractSettings, ExtractTuning } from '../settings.js';
import type { Video } from '../sources/video.js';
import { Examiner } from '../tables/examiner.js';
import { Findings } from '../tables/findings.js';
import { SHOT_TABLE } from '../tables/shot-table.js';
import type { Shape, TableSettings } from '../tables/subject.js';
import { ChoiceFile } from './choice-file.js';
import { type Choosing, writeChoice } from './choose.js';
import { hasWork, withShots } from './chosen.js';

const VIDEOS_AT_ONCE = 2000;

interface Search extends Control {
  settings: ExtractSettings;
  tuning: ExtractTuning;
  shape: Shape;
  temp: TempFolder;
  onChosen(summary: ChoiceFile['summary']): void;
}

async function lookAt(videos: readonly Video[], findings: Findings, search: Search): Promise<Choosing['looked']> {
  const { tuning, temp, signal, onNotice, onProgress } = search;
  const settings = search.settings as TableSettings;
  const inputs = videos.length;
  const examiner = await Examiner.start({ subject: SHOT_TABLE, settings, tuning, findings, inputs, signal, onNotice });
  const looked: Choosing['looked'] = new Map();
  try {
    await mapLimited(videos, examiner.pool.inFlight, async (video) => {
      const { entries } = await examiner.examine(video, { scratch: temp.newFile(), file: 'all' }).catch((error) => {
        throw concerning(video.source, error);
      });
      const [entry] = entries;
      if (entry.error !== undefined && tuning.onError !== 'skip') throw new Error(`${video.source}: ${entry.error}`);
      looked.set(video.id, { video, entry });
      onProgress?.({ unit: 'videos searched', done: looked.size, failed: 0, total: inputs });
    });
  } finally {
    await examiner.pool.close();
  }
  return looked;
}

/** Gives the videos that have clips, or that are broken, in groups. */
export async function* searchVideos(videos: readonly Video[], search: Search): AsyncGenerator<Video[]> {
  const { settings, shape, temp, signal } = search;
  const findings = new Findings(temp.newFile());
  const looked = await lookAt(videos, findings, search);
  const choice = temp.newFile();
  await writeChoice(
    { looked, findings, settings, shape, signal },
    { choice, fsync: false },
    { version: '', isPassing: false },
  );
  const file = ChoiceFile.open(choice)!;
  try {
    search.onChosen(file.summary);
    for (let from = 0; from < videos.length; from += VIDEOS_AT_ONCE) {
      const group = videos.slice(from, from + VIDEOS_AT_ONCE);
      yield (await mapLimited(group, FILE_CONCURRENCY, (own) => withShots(own, file, settings))).filter(hasWork);
    }
  } finally {
    file.close();
  }
}
