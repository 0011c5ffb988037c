// Gives the videos of a streamed archive their sidecars, which may come before or after them.
import { badInput } from '../../io/faults.js';
import { sumOf } from '../../io/lists.js';
import type { FetchedVideo } from '../sources/stream.js';
import {
  type Candidate,
  MAX_SIDECAR_BYTES,
  pairSidecars,
  passKeyMates,
  type SidecarFilter,
  stemOf,
  stemOfSidecar,
} from './sidecars.js';

const MAX_WAITING_BYTES = 4 * MAX_SIDECAR_BYTES;
const ADVICE =
  'a stream needs the members of a sample before the next video, as "tar --sort=name" packs one video with its files';

const sizeOf = ({ sidecar }: Candidate): number => (sidecar && 'bytes' in sidecar ? sidecar.bytes.length : 0);

/** Holds a video back until the next one comes. Names are those of members. */
export class StreamSidecars {
  private held: { name: string; fetched: FetchedVideo } | undefined;
  private readonly names: string[] = [];
  /** By stem, the files that a video may still need. */
  private readonly waiting = new Map<string, Candidate[]>();
  private waitingBytes = 0;
  /** The stems of the videos that have been released, and whether sidecars of that stem have been dropped since. */
  private readonly released = new Map<string, boolean>();

  constructor(private readonly filter: SidecarFilter) {}

  hold(name: string, fetched: FetchedVideo): void {
    const stem = stemOf(name);
    const previous = this.names.at(-1);
    if (previous !== undefined && stemOf(previous) !== stem) this.drop(stemOf(previous));
    if (this.released.get(stem)) fetched.error = badInput(`it lies apart from its sidecars; ${ADVICE}`);
    this.held = { name, fetched };
    this.names.push(name);
  }

  /** Gives the held video with its sidecars, if there is one. */
  release(): FetchedVideo[] {
    if (!this.held) return [];
    const { name, fetched } = this.held;
    const stem = stemOf(name);
    this.held = undefined;
    fetched.video.sidecars = pairSidecars(stem, this.waiting, this.filter);
    if (!this.released.has(stem)) this.released.set(stem, false);
    return [fetched];
  }

  /** Counts what is left over at the stream's end. */
  finish(): void {
    passKeyMates(this.names, this.waiting, this.filter);
  }

  /** Throws if the file is wanted, and its video has gone ahead without it. */
  addOther(file: Candidate): void {
    const stem = stemOfSidecar(file.name);
    if (stem === file.name) return;
    if (this.released.has(stem)) {
      if (file.sidecar) throw badInput(`${file.label} lies apart from its video; ${ADVICE}`);
      return this.filter.pass(file.label);
    }
    this.waitingBytes += sizeOf(file);
    if (this.waitingBytes > MAX_WAITING_BYTES) throw badInput(`256 MiB of captions wait for their videos; ${ADVICE}`);
    this.waiting.set(stem, [...(this.waiting.get(stem) ?? []), file]);
  }

  private drop(stem: string): void {
    const files = this.waiting.get(stem) ?? [];
    if (files.some(({ sidecar }) => sidecar)) this.released.set(stem, true);
    this.waitingBytes -= sumOf(files, sizeOf);
    this.waiting.delete(stem);
  }
}
