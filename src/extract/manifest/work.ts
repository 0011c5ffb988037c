// The work of `clips` for a manifest.
import { join } from 'node:path';
import { listSome } from '../../io/errors.js';
import type { Control } from '../../io/control.js';
import type { JobReport } from '../../job/types.js';
import { refuseOutputAmongInputs } from '../../tar/output/names.js';
import type { Extraction } from '../extraction.js';
import type { Video } from '../sources/video.js';
import { manifestClipsKind, planManifest } from './kind.js';
import { readSection, writeListing } from './listing.js';
import { describeBadLine, locateManifests, type Manifest, type ManifestRequest, readManifest } from './read.js';

/** The size of the groups for a single archive. Workers run dry between small groups, and large ones take memory. */
const VIDEOS_AT_ONCE = 2000;

export async function planManifestWork(
  extraction: Extraction,
  request: ManifestRequest,
  control: Control & { dryRun?: boolean },
  onRead: (manifest: Manifest) => void,
): Promise<() => Promise<JobReport>> {
  const { folder, settings, temp } = extraction;
  const output = extraction.archive!;
  await refuseOutputAmongInputs(
    output,
    locateManifests(request).map(({ name }) => name),
  );
  const manifest = await readManifest(request, temp, control);
  const bad = manifest.badLines.map(describeBadLine);
  if (bad.length > 0) control.onNotice?.(`left out by --skip-bad-lines:${listSome(bad)}`);
  onRead(manifest);
  if (folder !== undefined) {
    extraction.hasStored = true;
    const phases = await planManifest(
      manifest,
      { output, folder, settings },
      control.dryRun ? temp : undefined,
      control,
    );
    return () => extraction.toJob(manifestClipsKind, { inputs: request, phases });
  }
  const target = temp.newFile();
  const { file, sections, videos: total } = await writeListing(manifest.videos, VIDEOS_AT_ONCE, target, control.signal);
  async function* groups(): AsyncGenerator<Video[]> {
    for (const section of sections) yield readSection(join(target, file), section);
  }
  return () => extraction.toArchive({ groups: groups(), total });
}
