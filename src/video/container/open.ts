// Looks into a video file without starting ffmpeg.
import { type Stats, statSync } from 'node:fs';
import { badInput, blameInput, faultOf } from '../../io/faults.js';
import { openRanges, type OpenRanges, type Span } from '../../io/ranges.js';
import { type Orientation, type Picture, pictureTagged } from '../picture.js';
import { H264Inspector } from '../prune/h264.js';
import { HevcInspector } from '../prune/hevc.js';
import { type Inspector, PLAIN_LAYOUT, Unprunable } from '../prune/nal.js';
import { numberFrames, type PacketTable, type ScannedPackets } from '../prune/plan.js';
import { openDemuxedTrack } from './demuxed-track.js';
import { type Mp4Header, readMp4Header } from './mp4-header.js';
import { openMp4Track } from './mp4-track.js';
import type { Track } from './track.js';
import { findTruncation } from './truncation.js';

/** Audio may run on for this long after the video before the video looks cut. */
const MAX_TAIL_SECONDS = 0.5;

/** A file's path, or a span of a file, such as a member of a tar. */
export type VideoSource = string | Span;

/** The packets of a video that can be pruned. */
export interface Packets {
  table: PacketTable;
  stream: Inspector;
  tickSeconds: number;
  visit: Track['visit'];
}

export interface Container {
  /** Says in words that the file is cut short. */
  truncation?: string;
  /** Absent if the picture needs no turning, or ffmpeg is to find out. */
  orientation?: Orientation;
  /** What the headers say. The decoder has the last word. */
  picture?: Picture;
  pixelAspect?: number;
  packets?: Packets;
  /** Why there are no `packets`. */
  unprunableBecause?: string;
  close(): void;
}

/** Without an index, a gap or an early end may be a damaged stretch that the reader passed over. */
function checkContinuous({ ticks }: PacketTable, firstTicks: number, track: Track): void {
  const last = ticks[ticks.length - 1];
  const step = last / Math.max(1, ticks.length - 1);
  if (ticks.some((tick, frame) => frame > 0 && tick - ticks[frame - 1] > 1.4 * step)) {
    throw new Unprunable('its timestamps have gaps');
  }
  if ((firstTicks + last + step) / track.ticksPerSecond < (track.statedSeconds ?? 0) - MAX_TAIL_SECONDS) {
    throw new Unprunable('its packets end before its stated duration');
  }
}

async function scanPackets(track: Track, stream: Inspector, header: Mp4Header | undefined): Promise<PacketTable> {
  const scanned: ScannedPackets = { flags: [], orders: [], ticks: [] };
  const shown = header ? header.shown : { from: -Infinity, to: Infinity };
  await track.visit((_, data, ticks) => {
    if (!shown || ticks < shown.from || ticks >= shown.to)
      throw new Unprunable('its header hides or rearranges frames');
    const { flags, order } = stream.inspect(data);
    scanned.flags.push(flags);
    scanned.orders.push(order);
    scanned.ticks.push(ticks);
  });
  const table = numberFrames(scanned);
  if (!track.isIndexed) checkContinuous(table, scanned.ticks[table.packetOf[0]], track);
  return table;
}

/** Fills in `found` as far as it can, and throws where it can go no further. */
async function inspect(
  track: Track,
  header: Mp4Header | undefined,
  found: Container,
  known?: PacketTable,
): Promise<void> {
  const { picture, coding } = track;
  if (!(picture.width > 0 && picture.height > 0)) throw new Unprunable('its header has no picture size');
  found.picture = picture;
  found.pixelAspect = track.pixelAspect;
  if (!coding) throw new Unprunable('it is not H.264 or HEVC');
  if (found.truncation) throw new Unprunable(found.truncation);
  const stream: Inspector =
    coding.codec === 'h264' ? new H264Inspector(coding.config) : new HevcInspector(coding.config);
  try {
    // The first packet may hold the parameter sets.
    if (known)
      await track.visit((_, data) => void stream.inspect(data), new Uint8Array(known.flags.length).fill(1, 0, 1));
    const table = known ?? (await scanPackets(track, stream, header));
    found.packets = {
      table,
      stream,
      tickSeconds: 1 / track.ticksPerSecond,
      visit: (visitor, uses) => track.visit(visitor, uses),
    };
  } finally {
    const coded = pictureTagged(stream.colourTags);
    picture.isPlain = stream.pixelLayout === PLAIN_LAYOUT;
    picture.matrix = coded.matrix ?? picture.matrix;
    picture.hdr = coded.hdr ?? picture.hdr;
    picture.fullRange ||= coded.fullRange;
  }
}

function openVideo(source: VideoSource): OpenRanges {
  const span: Parameters<typeof openRanges>[0] = typeof source === 'string' ? { path: source } : source;
  let stats: Stats;
  try {
    stats = statSync(span.path);
  } catch (error) {
    throw blameInput(error);
  }
  if (!stats.isFile()) throw badInput('it is not a regular file'); // opening a named pipe would block
  if ((span.size ?? stats.size) === 0) throw badInput('the file is empty');
  return openRanges(span);
}

/** A file that is malformed, or not understood here, is left to ffmpeg. `known` spares the scan. */
export async function openContainer(source: VideoSource, known?: PacketTable): Promise<Container> {
  const file = openVideo(source);
  let track: Track | undefined;
  const found: Container = {
    close(): void {
      track?.close();
      file.close();
    },
  };
  try {
    found.truncation = findTruncation(file);
    const header = readMp4Header(file);
    found.orientation = header?.orientation;
    track = (header && openMp4Track(file, header)) ?? (await openDemuxedTrack(file, header));
    await inspect(track, header, found, known);
  } catch (error) {
    const { blame, message } = faultOf(error);
    if (blame !== 'input') {
      found.close();
      throw error;
    }
    found.unprunableBecause = message;
  }
  return found;
}
