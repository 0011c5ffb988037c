// What must be known of a file before its sound is cut: its tracks, its first picture, and its jumps.
import { badInput } from '../../../io/faults.js';
import { explainUnreadable } from '../../complaints.js';
import { urlOf, type VideoBytes } from '../../decoder.js';
import { FfmpegLog } from '../../pipe/log.js';
import { SHOW_INFO } from '../../pipe/process.js';
import { countChannels } from '../../pipe/streams.js';
import { MAY_JUMP, Timeline } from '../timeline.js';
import { chooseTrack, LONG_PROBE, type SoundTrack } from '../track.js';
import { NO_TAGS, type PipeSoundTools, runFfmpeg, words } from './run.js';

export interface Survey {
  container: string;
  track: SoundTrack;
  timeline: Timeline;
  /** ffmpeg's arguments for the file, up to its name. */
  input: string[];
}

/** Tags are indented further, and a file's name has no prefix after a line break, so neither passes for a track. */
const TRACK = /^\[info\] {3,5}Stream #0:(\d+)\S*: Audio: (\w+)(.*)$/;
const PACKET = /demuxer -> ist_index:(?:0:)?\d+ type:(video|audio) .*?pkt_pts:(\S+) .*?pkt_dts:(\S+)/;
const MPEG_TICKS = 90_000;

function trackIn([, index, codec, rest]: RegExpExecArray): SoundTrack {
  const [, rate = 0, layout = ''] = /, (\d+) Hz, ([^,]+)/.exec(rest) ?? [];
  const channels = countChannels(layout) ?? 0;
  const isDefault = rest.includes('(default)');
  return { index: Number(index), codec, rate: channels && Number(rate), channels, layout, isDefault };
}

/** It leaves out the same pictures as a full decode. */
async function lookAtStart(tools: PipeSoundTools, input: string[]): Promise<Survey | undefined> {
  const log = new FfmpegLog();
  const tracks: SoundTrack[] = [];
  let origin: number | undefined;
  let firstTicks: number | undefined;
  let skipped = 0;
  const output = [...words('-map 0:V:0 -vf'), `${SHOW_INFO},select=0`, ...words('-f null -')];
  const said = await runFfmpeg(tools, ['-copyts', '-debug_ts', ...input, ...output], {
    onLine(line) {
      const track = TRACK.exec(line);
      if (track) tracks.push(trackIn(track));
      log.push(`${line}\n`);
      const [, kind, , decoded] = PACKET.exec(line) ?? [];
      if (kind === 'video' && log.codec) firstTicks ??= Number(decoded);
      const frame = log.frames.shift();
      const isMp4 = log.format.startsWith('mov');
      if (frame && (isMp4 ? !(frame.pts < 0) : !frame.isPredicted || log.codec === 'h264'))
        origin = frame.pts * log.tickSeconds || 0;
      else if (frame) skipped++;
      return origin !== undefined || (log.codec !== '' && tracks.length === 0);
    },
  });
  const track = chooseTrack(tracks);
  if (!track && said === undefined) return undefined;
  if (!track || origin === undefined) throw badInput(said ? explainUnreadable([said]) : 'no frame could be decoded');
  // AVI has one time for each picture. A decoder adds the delay of its B-frames to that.
  if (log.format === 'avi' && skipped === 0 && !log.lacksReference) origin = (firstTicks ?? 0) * log.tickSeconds;
  return { container: log.format, track, timeline: new Timeline(origin), input };
}

/** Undefined if the file has no sound. */
export async function surveySound(tools: PipeSoundTools, source: VideoBytes): Promise<Survey | undefined> {
  const input = [...words('-threads 1 -protocol_whitelist file,subfile -i'), urlOf(source)];
  const far = Object.entries(LONG_PROBE).flatMap(([name, value]) => [`-${name}`, value]);
  let survey = await lookAtStart(tools, input);
  if (survey?.track.rate === 0) survey = await lookAtStart(tools, [...far, ...input]);
  if (!survey || !MAY_JUMP.test(survey.container)) return survey;
  const { track, timeline } = survey;
  // A muxer would reorder and mend the timestamps, so they are taken from the log. None takes a track with no rate.
  if (track.rate === 0) return undefined;
  const output = words(`-map 0:V:0 -map 0:${track.index} ${NO_TAGS} -c copy -f null -`);
  await runFfmpeg(tools, ['-copyts', '-debug_ts', ...survey.input, ...output], {
    onWork(line) {
      const [, kind, shown, decoded] = PACKET.exec(line) ?? [];
      if (kind === 'video') timeline.addPicture(Number(shown) / MPEG_TICKS, Number(decoded) / MPEG_TICKS);
      else if (kind === 'audio') timeline.addSound(Number(shown) / MPEG_TICKS);
    },
  });
  return survey;
}
