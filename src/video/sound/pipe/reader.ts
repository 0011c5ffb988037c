// A video's sound, through the ffmpeg program. Its log announces each piece of sound, and the samples come apart from it.
import { createReadStream, rmSync } from 'node:fs';
import { badInput } from '../../../io/faults.js';
import { urlOf, type VideoBytes } from '../../decoder.js';
import { LEAD_SECONDS, MIN_SEEK_SECONDS, type SoundReader } from '../reader.js';
import type { Recording } from '../recording.js';
import { MAY_JUMP, type Timeline } from '../timeline.js';
import { filtersTo, type PcmShape } from '../track.js';
import { batchesOf, NO_TAGS, type PipeSoundTools, runFfmpeg, words } from './run.js';
import { type Survey, surveySound } from './survey.js';

/** Threads write into each other's lines, so a piece says whose it is by a multiple of this in its timestamp. */
const TAG = 2 ** 48;
const PIECE = /n:\d+ pts:(\d+) .*?nb_samples:(\d+) /g;
/** ffmpeg's own line for each packet that failed, in releases before and after 6.1. */
const FAILURE =
  /(?:Error while decoding stream #[\d:]+|Error submitting packet to decoder|Decoding error): (.*)|(corrupt decoded frame)/;

/** Joins the pieces that the log announces with their samples, and hands them to recordings. */
class Feed {
  /** A string is a complaint. */
  private readonly announced: ({ stated: number; bytes: number } | string)[] = [];
  private next = 0;
  private held: Buffer = Buffer.alloc(0);
  private readonly timeOf: (stated: number) => number;

  constructor(
    private recordings: readonly Recording[],
    private readonly shape: PcmShape,
    timeline: Timeline,
  ) {
    this.timeOf = timeline.follow();
  }

  get isEven(): boolean {
    return this.held.length === 0 && this.next === this.announced.length;
  }

  announce(ticks: number, samples: number): void {
    this.announced.push({ stated: ticks / this.shape.rate, bytes: samples * this.shape.channels * 2 });
  }

  complain(cause: string): void {
    this.announced.push(cause);
  }

  /** Gives whether every recording is full. */
  push(bytes?: Buffer): boolean {
    if (bytes) this.held = Buffer.concat([this.held, bytes]);
    for (; this.next < this.announced.length; this.next++) {
      const piece = this.announced[this.next];
      if (typeof piece === 'string') {
        for (const recording of this.recordings) recording.complain(piece);
        continue;
      }
      if (this.held.length < piece.bytes) break;
      const seconds = this.timeOf(piece.stated);
      const pcm = this.held.subarray(0, piece.bytes);
      if (!Number.isNaN(seconds)) for (const recording of this.recordings) recording.take(seconds, pcm);
      this.held = this.held.subarray(piece.bytes);
    }
    if (this.next === this.announced.length) this.next = this.announced.length = 0;
    if (bytes) this.recordings = this.recordings.filter(({ isFull }) => !isFull);
    return this.recordings.length === 0;
  }
}

/** Gives the line's complaint, if it has one. */
function readLine(line: string, feeds: readonly Feed[]): string | undefined {
  for (const [, pts, samples] of line.matchAll(PIECE)) {
    const tag = Math.round(Number(pts) / TAG);
    feeds[tag - 1].announce(Number(pts) - tag * TAG, Number(samples));
  }
  const failure = FAILURE.exec(line);
  return failure?.[1] ?? failure?.[2];
}

const UNEVEN = 'ffmpeg sent other sound than it announced';
/** By default ffmpeg fails if most packets do. */
const DECODING = words('-copyts -max_error_rate 1');

class PipeSound {
  constructor(
    private readonly tools: PipeSoundTools,
    private readonly survey: Survey,
    private readonly shape: PcmShape,
  ) {}

  async recordAll(recordings: readonly Recording[]): Promise<void> {
    const feed = new Feed(recordings, this.shape, this.survey.timeline);
    // The demuxer would stamp the packets that have no time by the first rate, also after it has changed.
    const stamping = MAY_JUMP.test(this.survey.container) ? words('-fflags +nofillin') : [];
    const said = await runFfmpeg(
      this.tools,
      [...DECODING, ...stamping, ...this.survey.input, ...this.output(0), 'pipe:1'],
      {
        onBytes: (bytes) => feed.push(bytes),
        onWork(line) {
          const complaint = readLine(line, [feed]);
          if (complaint) feed.complain(complaint);
          return feed.push();
        },
      },
    );
    if (said) throw badInput(said);
    if (!recordings.every(({ isFull }) => isFull) && !feed.isEven) throw new Error(UNEVEN);
  }

  async recordEach(recordings: readonly Recording[]): Promise<void> {
    const { input, timeline } = this.survey;
    const feeds = recordings.map((recording) => new Feed([recording], this.shape, timeline));
    const paths = recordings.map(({ path }) => `${path}.pcm`);
    const seek = (start: number): string[] =>
      words(`-seek_timestamp 1 -noaccurate_seek -ss ${(timeline.origin + start - LEAD_SECONDS).toFixed(6)}`);
    const args = [
      ...DECODING,
      ...recordings.flatMap(({ start }) => [...(start > MIN_SEEK_SECONDS ? seek(start) : []), ...input]),
      ...recordings.flatMap(({ end }, i) => [...this.output(i, timeline.origin + end), urlOf(paths[i])]),
    ];
    try {
      let isUnclear = false;
      const said = await runFfmpeg(this.tools, args, {
        onWork(line) {
          const complaint = readLine(line, feeds);
          if (complaint) feeds[0].complain(complaint);
          return (isUnclear = complaint !== undefined && feeds.length > 1);
        },
      });
      if (said) throw badInput(said);
      // A complaint may not say which input it is about.
      if (isUnclear) for (const recording of recordings) await this.recordEach([recording]);
      else for (const [i, feed] of feeds.entries()) await this.replay(feed, paths[i]);
    } finally {
      for (const path of paths) rmSync(path, { force: true });
      for (const recording of recordings) recording.close();
    }
  }

  private async replay(feed: Feed, path: string): Promise<void> {
    feed.push();
    for await (const bytes of createReadStream(path)) {
      feed.push(bytes as Buffer);
      this.tools.onProgress();
    }
    if (!feed.isEven) throw new Error(UNEVEN);
  }

  /** The arguments of an output, but for its name. */
  private output(input: number, end?: number): string[] {
    const filters = [
      filtersTo(this.shape),
      ...(end === undefined ? [] : [`atrim=end_pts=${Math.ceil((end + 0.05) * this.shape.rate)}`]),
      `asetpts=PTS+${(input + 1) * TAG},ashowinfo,asetpts=N`,
    ];
    return words(`-map ${input}:${this.survey.track.index} -af ${filters.join()} ${NO_TAGS} -c:a pcm_s16le -f s16le`);
  }
}

export async function openSound(tools: PipeSoundTools, source: VideoBytes): Promise<SoundReader | undefined> {
  const survey = await surveySound(tools, source);
  if (!survey) return undefined;
  return {
    track: survey.track,
    timeline: survey.timeline,
    container: survey.container,
    async recordEach(recordings, shape) {
      for (const batch of batchesOf(recordings)) await new PipeSound(tools, survey, shape).recordEach(batch);
    },
    recordAll: (recordings, shape) => new PipeSound(tools, survey, shape).recordAll(recordings),
    close: () => undefined,
  };
}
