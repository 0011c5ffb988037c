import { refuseValue } from '../checks.js';
import { CLUSTER, INPUT_HELP, JOB, SAMPLING } from '../groups.js';
import { checkText, choice, kindOf, negatable, pairs, positive, single, texts, toggle, whole } from '../kinds.js';
import { defineCommand, group } from '../table.js';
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
  manifest: texts('A row for each clip: CSV, TSV, JSON, JSON Lines or parquet; may be repeated'),
  columns: columns('ROLE=NAME, for a role such as video, start, end, caption or label; may be repeated', {
    flag: 'column',
  }),
  header: negatable('Take the first row of a CSV for names; --no-header numbers the columns from 1'),
  videoRoot: single("The folder or URL that the manifest's paths start from", { shownDefault: 'its own folder' }),
  videoTemplate: template("Build each path from columns, such as '{id}.mp4', or '{id}.*' for any extension"),
  clampEnd: toggle("Cut a row's range at its video's end, however far it overruns"),
  skipBadLines: toggle('Leave out the rows that cannot be read, and list them'),
});

export const CLIPS = defineCommand({
  name: 'clips',
  summary: 'Make samples of N frames with their caption or label',
  usage: `$0 clips INPUT... -o OUTPUT\n$0 clips --manifest FILE -o OUTPUT\n\n${INPUT_HELP}`,
  options: {
    ...MANIFEST,
    ...group('Which clips and frames', {
      count: whole(1, 100_000)('Frames in a clip, spread over it', { default: 16, isSetting: true }),
      fps: { ...SAMPLING.fps, help: "Take them at this rate from the clip's start" },
      every: whole(1, 1e9)("Take them this many frames apart from the clip's start", { isSetting: true }),
      start: SAMPLING.start,
      end: SAMPLING.end,
      short: choice(
        'pad',
        'drop',
        'fail',
      )('For a clip with too few frames: pad, drop or fail', { default: 'pad', isSetting: true }),
      clipSeconds: seconds('Cut windows of this length', { isSetting: true }),
      stride: seconds("Seconds from one window's start to the next", { shownDefault: 'their length', isSetting: true }),
      labelFromFolder: toggle('Label each video with the number of its class folder', { isSetting: true }),
      classes: single('A file of class names, one a line, that numbers them; new names are added'),
    }),
    ...IMAGES,
    output: single('-, x.tar, x-%06d.tar or pipe:CMD. It may be s3://', {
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
    ["clips UCF-101 --label-from-folder --classes classes.txt -o 'ucf-%06d.tar'", 'A labelled clip of each video'],
    ['clips --manifest m.csv --short-side 224 --crop 224 -o c.tar', 'A captioned clip of each row'],
  ],
});
