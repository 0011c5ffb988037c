import { refuseValue } from '../checks.js';
import { CLUSTER, imageQuality, INPUT_HELP, JOB, SAMPLING } from '../groups.js';
import {
  between,
  checkText,
  choice,
  kindOf,
  listOf,
  negatable,
  pairs,
  pixels,
  positive,
  readNumber,
  single,
  splitWords,
  texts,
  toggle,
  whole,
  wholeIn,
} from '../kinds.js';
import { defineCommand, group } from '../table.js';
import { trainer } from '../trainers.js';
import { SHOTS } from './tables.js';
import { EXTRACTION, IMAGES, IN_AND_OUT, keepTree, TUNING } from './frames.js';

export const ROLES = [
  'video',
  'start',
  'end',
  'start_frame',
  'end_frame',
  'ranges',
  'caption',
  'label',
  'key',
  'split',
] as const;
export type Role = (typeof ROLES)[number];
export type Columns = Partial<Record<Role, string>>;
/** `{COLUMN}`, `{COLUMN:06d}` or `{COLUMN:.1f}`. */
export const COLUMN_PLACEHOLDER = /\{([^{}:]+)(?::(0\d{1,2})?(d|\.\d{1,2}f))?\}/g;

/** An empty name says that no column has the role. */
const namePairs = pairs('ROLE=NAME, such as caption=name', (name, flag) =>
  name === '' ? name : checkText(name, flag),
)('');

const columns = kindOf<Columns>({
  ...namePairs,
  check(value, flag) {
    const given = namePairs.check(value, flag);
    const other = Object.keys(given).find((role) => !ROLES.includes(role as Role));
    return other === undefined ? given : refuseValue(`${flag}'s role`, ROLES.join(' or '), other);
  },
});

const template = kindOf<string>({
  ...single(''),
  check(value, flag) {
    const rest = checkText(value, flag).replace(COLUMN_PLACEHOLDER, '');
    return rest === value || /[{}]/.test(rest)
      ? refuseValue(flag, 'a name with {COLUMN}, {COLUMN:06d} or {COLUMN:.1f} in it', value)
      : String(value);
  },
});

const seconds = positive(1e9);

export const MANIFEST = group('Manifests', {
  manifest: texts('A row for each clip: CSV, TSV, JSON, JSON Lines or parquet; may be repeated', { namesInputs: true }),
  columns: columns('ROLE=NAME, for a role such as video, start, end, caption or label; may be repeated', {
    flag: 'column',
  }),
  header: negatable('Take the first row of a CSV for names; --no-header numbers the columns from 1'),
  videoRoot: single("The folder or URL that the manifest's paths start from", { shownDefault: 'its own folder' }),
  videoTemplate: template("Build each path from columns, such as '{id}.mp4', or '{id}.*' for any extension"),
  clampEnd: toggle("Cut a row's range at its video's end, however far it overruns"),
  skipBadLines: toggle('Leave out the rows that cannot be read, and list them'),
});

export const DEFAULT_COUNT = 16;
export const DEFAULT_ENCODING = { codec: 'h264', preset: 'veryfast', crf: 18 } as const;
const MAX_COUNT = 100_000;

const bucket = pixels('');
const buckets = listOf(
  (value, flag) => bucket.check(value, flag),
  (word, flag) => splitWords(word, flag).map((one) => bucket.parse([one], flag)),
);
const counts = listOf(wholeIn(1, MAX_COUNT), (word, flag) =>
  splitWords(word, flag).map((one) => readNumber(one, flag)),
);
const preset = choice('ultrafast', 'superfast', 'veryfast', 'faster', 'fast', 'medium', 'slow', 'slower', 'veryslow');

export const VIDEO_FILES = group('With --format mp4', {
  frameCounts: counts('Give each clip the most of these frame counts that fit, such as 33,49,81', { isSetting: true }),
  buckets: buckets('Give each clip the nearest of these sizes, such as 832x480,480x832', { isSetting: true }),
  enlarge: toggle('Enlarge a picture that is smaller than its bucket, and do not leave it out', { isSetting: true }),
  trimBars: negatable('Crop black bars, as the crop columns of shots give them', { isSetting: true }),
  codec: choice('h264', 'hevc', 'av1')('h264, hevc or av1', { shownDefault: DEFAULT_ENCODING.codec, isSetting: true }),
  preset: preset("The encoder's speed, by x264's names", { shownDefault: DEFAULT_ENCODING.preset, isSetting: true }),
  crf: between(1, 51)("The encoder's quality, 1 to 51; less gives larger, better files", {
    shownDefault: `${DEFAULT_ENCODING.crf}`,
    isSetting: true,
  }),
  keyframeInterval: whole(1, MAX_COUNT)('The most frames from one keyframe to the next', { isSetting: true }),
});

const SOUND = group('Sound', {
  audio: choice(
    'keep',
    'none',
    'wav',
    'flac',
  )('keep it in the MP4, none, or also as a wav or flac field', {
    shownDefault: 'keep for mp4',
    isSetting: true,
  }),
  sampleRate: whole(8000, 192_000)('Convert the sound to this rate, in Hz', {
    shownDefault: "the video's",
    isSetting: true,
  }),
  channels: whole(1, 8)('1 for mono, 2 for stereo', { shownDefault: "the video's", isSetting: true }),
});

export const AT_SHOTS = group('Cutting at shots', {
  shots: toggle('Make a clip of each shot', { isSetting: true }),
  sensitivity: between(0.1, 10)(SHOTS.options.sensitivity.help, { shownDefault: '1', isSetting: true }),
  minSeconds: between(0, 1e9)(SHOTS.options.minSeconds.help),
  maxSeconds: seconds(SHOTS.options.maxSeconds.help, { isSetting: true }),
  against: texts(SHOTS.options.against.help),
});

export const CLIPS = defineCommand({
  name: 'clips',
  summary: 'Cut clips, as MP4 files or N frames, with their caption or label',
  usage: `$0 clips INPUT... -o OUTPUT\n$0 clips --manifest FILE -o OUTPUT\n\n${INPUT_HELP}`,
  options: {
    for: trainer('The flags that suit a trainer: wan, hunyuan or ltx; --dry-run prints them'),
    ...MANIFEST,
    ...AT_SHOTS,
    ...group('Which clips and frames', {
      count: whole(1, MAX_COUNT)('Frames in a clip, spread over it', {
        shownDefault: `${DEFAULT_COUNT}, or all for mp4`,
        isSetting: true,
      }),
      fps: { ...SAMPLING.fps, help: "Take them at this rate from the clip's start" },
      every: whole(1, 1e9)("Take them this many frames apart from the clip's start", { isSetting: true }),
      start: SAMPLING.start,
      end: SAMPLING.end,
      short: choice(
        'pad',
        'drop',
        'fail',
      )('For a clip with too few frames: pad, drop or fail', { shownDefault: 'pad, or drop for mp4', isSetting: true }),
      where: single('Keep the rows of a manifest, or the shots, for which this JavaScript expression holds', {
        holds: 'text',
      }),
      trim: seconds('Take this many seconds off both ends of each clip', { isSetting: true }),
      clipSeconds: seconds('Cut windows of this length', { isSetting: true }),
      stride: seconds("Seconds from one window's start to the next", { shownDefault: 'their length', isSetting: true }),
      labelFromFolder: toggle('Label each video with the number of its class folder', { isSetting: true }),
      classes: single('A file of class names, one a line, that numbers them; new names are added'),
    }),
    ...IMAGES,
    format: choice(
      'jpg',
      'png',
      'webp',
      'mp4',
    )('jpg, png or webp for frames, or mp4', { shownDefault: 'jpg', isSetting: true, group: 'Images' }),
    quality: imageQuality(IMAGES.quality.help, {
      shownDefault: `${IMAGES.quality.default}`,
      isSetting: true,
      group: 'Images',
    }),
    ...VIDEO_FILES,
    ...SOUND,
    output: single('-, x.tar, x-%06d.tar, pipe:CMD, or for mp4 a folder. It may be s3://', {
      aliases: ['o'],
      isRequired: true,
      group: IN_AND_OUT,
    }),
    keepTree,
    ...EXTRACTION,
    ...TUNING,
    ...JOB,
    ...CLUSTER,
  },
  examples: [
    ["clips raw --shots --where 'motion > 0.5 && !duplicate_of' --for wan -o data", 'From raw footage to a dataset'],
    ["clips UCF-101 --label-from-folder --classes classes.txt -o 'ucf-%06d.tar'", 'A labelled clip of each video'],
    ['clips --manifest m.csv --short-side 224 --crop 224 -o c.tar', 'A captioned clip of each row'],
  ],
});
