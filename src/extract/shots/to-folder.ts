// Cuts shots into a folder of clips.
import { ClipFiles } from '../clip-folder/files.js';
import { holdingId, Holdings } from '../clip-folder/holdings.js';
import { clipFolderKind, folderKind, namedSupply, videoOfItem } from '../clip-folder/kind.js';
import type { FolderSettings } from '../clip-folder/names.js';
import type { Job } from '../../job/types.js';
import type { ExtractKind } from '../kind-types.js';
import { withChoice, withShots } from './chosen.js';
import { afterShots, type Cutter } from './kind.js';

export const TO_FOLDER: Cutter = {
  kind: folderKind(clipFolderKind.name, {
    ...namedSupply,
    videosOf: (item, run) =>
      withChoice(run, async (file) => [await withShots(videoOfItem(item), file, run.job.plan.settings)]),
  }) as ExtractKind,
  videosOf: (item) => [videoOfItem(item)],
  async *listHeld({ job }, known) {
    const holdings = new Holdings(job);
    const { epoch } = holdings;
    const files = new ClipFiles(job as Job<FolderSettings>, undefined);
    for (const [id, isPlanned] of known) {
      const holding = holdings.read(holdingId(id));
      const keys = new Set<string>();
      // A clip that the user has deleted is cut again, unless its video is gone.
      for (const clip of holding?.epoch === epoch ? holding.clips : [])
        if (isPlanned || (await files.holds([clip])))
          keys.add(clip.window === undefined ? clip.key : clip.key.replace(/_\d+$/, ''));
      yield [id, [...keys]];
    }
  },
};

export const shotFolderKind = afterShots(TO_FOLDER);
