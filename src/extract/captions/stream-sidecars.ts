// Gives the videos of a streamed archive their sidecars, which may come before or after them.
import { badInput } from '../../io/faults.js';
import { extensionOf } from '../../video/names.js';
import { MAX_SIDECAR_BYTES, type SidecarFilter, stemOf, stemOfSidecar, stemsInArchive } from './sidecars.js';
import type { Video } from '../sources/video.js';

const ADVICE =
  'a stream needs the members of a sample before the next video, as "tar --sort=name" packs one video with its files';

/** Names are those of members. A video is held back until the next one comes. */
export class StreamSidecars<FetchedVideo extends { video: Video }> {
  private held: { arrival: FetchedVideo; stems: string[] } | undefined;
  /** Of the videos that have been given out. */
  private readonly videoStems = new Set<string>();
  /** The members whose video is yet to come, with their bytes if those are wanted. */
  private readonly early = new Map<string, [name: string, Buffer | undefined][]>();
  private earlyBytes = 0;

  constructor(
    private readonly filter: SidecarFilter,
    private readonly labelOf: (name: string) => string,
  ) {}

  /** Gives the held video, if there is one. */
  release(): FetchedVideo[] {
    const { held } = this;
    this.held = undefined;
    for (const stem of held?.stems ?? []) this.videoStems.add(stem);
    return held ? [held.arrival] : [];
  }

  /** Gives the video if it need not be held. */
  addVideo(name: string, arrival: FetchedVideo): FetchedVideo[] {
    const stems = stemsInArchive(name);
    for (const stem of stems) {
      if (!this.filter.isCarrying) this.videoStems.add(stem);
      for (const [other, bytes] of this.early.get(stem) ?? []) this.attach(arrival.video, other, bytes);
    }
    // Other videos may share what has the key's stem.
    for (const [, bytes] of this.early.get(stemOf(name)) ?? []) this.earlyBytes -= bytes?.length ?? 0;
    this.early.delete(stemOf(name));
    if (!this.filter.isCarrying) return [arrival];
    this.held = { arrival, stems };
    return [];
  }

  /** Throws if it is wanted, and cannot reach its video. */
  addOther(name: string, bytes: Buffer | undefined): void {
    const stem = stemOfSidecar(name);
    const isLate = this.videoStems.has(stem);
    if (!isLate && this.held?.stems.includes(stem)) this.attach(this.held.arrival.video, name, bytes);
    else if (isLate && !bytes) this.filter.pass(this.labelOf(name));
    else if (isLate) throw badInput(`${this.labelOf(name)} lies apart from its video; ${ADVICE}`);
    else if ((this.earlyBytes += bytes?.length ?? 0) > 4 * MAX_SIDECAR_BYTES)
      throw badInput(`256 MiB of captions wait for their videos; ${ADVICE}`);
    else this.early.set(stem, [...(this.early.get(stem) ?? []), [name, bytes]]);
  }

  private attach(video: Video, name: string, bytes: Buffer | undefined): void {
    if (bytes) video.sidecars = { ...video.sidecars, [extensionOf(name)]: { bytes } };
    else this.filter.pass(this.labelOf(name));
  }
}
