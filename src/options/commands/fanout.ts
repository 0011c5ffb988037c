// The commands that work on a manifest and its outputs.
import { resolve } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { nearestExisting } from '../../io/fs/files.js';
import { FOREIGN_PLACEHOLDER } from '../../io/names.js';
import { looksLikeUrl } from '../../io/redact.js';
import { refuseValue } from '../checks.js';
import { CLUSTER, CLUSTER_HEADING, JOB, workerCount } from '../groups.js';
import {
  between,
  checkText,
  type Kind,
  kindOf,
  MAX_COUNT,
  MAX_WAIT_SECONDS,
  negatable,
  onlyOne,
  pairs,
  positive,
  text,
  texts,
  toggle,
  whole,
  words,
} from '../kinds.js';
import { type Checked, defineCommand, group } from '../table.js';

/** One name with no placeholder left in it. `unfilled` gives the part of the name in which one would be a mistake. */
const filledName = (unfilled: (name: string, flag: string) => string): Kind<string> =>
  kindOf({
    kind: 'string',
    parse: onlyOne(String),
    check(value, flag) {
      const name = checkText(value, flag);
      const found = FOREIGN_PLACEHOLDER.exec(unfilled(name, flag))?.[0];
      if (found) throw new RefusedError(`nothing fills ${found} in ${flag} ${name}; only {id} in --pattern is filled`);
      return name;
    },
  });

/** A folder that exists may have any name. */
const outputFolder = filledName((name, flag) => {
  if (looksLikeUrl(name)) throw new RefusedError(`${flag} must be a local folder, not a URL`);
  return resolve(name).slice(nearestExisting(resolve(name)).length);
});
const outputPattern = filledName((pattern) => pattern.replaceAll('{id}', ' '));
const oneName = (advice: string): Kind<string> => kindOf({ ...text(''), parse: onlyOne(String, advice) });

/** An argument or a variable of the user's program may be empty. */
const anyText = (value: unknown, flag: string): string =>
  typeof value === 'string' ? value : refuseValue(flag, 'text', value);

const commandLine = kindOf<readonly string[]>({
  kind: 'string',
  holds: 'program',
  parse: (given) => given,
  check(value, flag) {
    if (!Array.isArray(value)) refuseValue(flag, 'a list of the program and its arguments', value);
    if (!value[0]) throw new RefusedError('name the program after --');
    return value.map((word) => anyText(word, flag));
  },
});

const OUTPUTS = {
  manifest: oneName('join the manifests into one file')('The entries: JSON Lines, CSV, TSV or parquet', {
    holds: undefined,
    isRequired: true,
  }),
  output: outputFolder('The folder of outputs', { aliases: ['o', 'output-dir'], isRequired: true }),
  idField: oneName('an entry has one id')('The field that names an entry', { default: 'id' }),
  pattern: outputPattern("An output's path in the folder", { default: '{id}.npz' }),
  skipBadLines: negatable('Pass over lines that are not JSON or have no id', { default: false }),
  array: oneName('test further arrays with --check')('The array that each .npz must have', {
    shownDefault: 'codes if present',
  }),
  deep: toggle('Check the CRCs of .npz files'),
  check: texts('A shell command that must succeed for each output; {} is its path; may be repeated', { holds: 'text' }),
  logsDir: { ...JOB.logsDir, group: undefined },
  jobName: { ...JOB.jobName, group: undefined },
};

/** They may differ from one run of a job to the next. */
export const FANOUT_TUNING = {
  devices: words('The GPUs', { shownDefault: 'CUDA_VISIBLE_DEVICES, then nvidia-smi' }),
  perDevice: whole(1, 64)('Workers on each GPU', { shownDefault: '1' }),
  workers: workerCount('This many workers, with no GPU'),
  stagger: between(0, 3600)("Seconds between the workers' starts", { default: 2 }),
  chunkSize: whole(1, MAX_COUNT)('Entries in each {chunk_manifest}', { shownDefault: 'large first, then small' }),
  keepManifest: toggle('Always pass the manifest itself, not its missing entries'),
  keepGoing: toggle('Try every entry, even if the program seems to fail on all'),
  retries: whole(0, 1_000_000)('How often work that got nowhere is tried again', { default: 2 }),
  stallTimeout: positive(MAX_WAIT_SECONDS)('Stop a worker after this many seconds with no line and no output'),
};

/** A stored tuning may lack any option. */
export type FanoutTuning = Partial<Checked<typeof FANOUT_TUNING>>;

export const AUDIT = defineCommand({
  name: 'audit',
  summary: 'Check that every entry of a manifest has a valid output',
  usage: '$0 audit --manifest M --output-dir D',
  options: OUTPUTS,
  examples: [['audit --manifest clips.jsonl --output-dir codes', 'Exit 1 if anything is missing']],
});

export const FANOUT = defineCommand({
  name: 'fanout',
  summary: 'Run a program over a manifest on every GPU',
  usage: `$0 fanout --manifest M --output-dir D -- COMMAND...

Placeholders: {chunk_manifest} (best), {manifest}, {output_dir}, {chunk}, {chunks}, {device}.
A command with none gets --jsonl_path M --output_dir D --chunk_id I --total_chunks N.`,
  options: {
    command: commandLine('The program and its arguments. No shell is involved', {
      isPositional: true,
      isRequired: true,
    }),
    ...group('Manifest and outputs', OUTPUTS),
    ...group('Workers', {
      ...FANOUT_TUNING,
      env: pairs('NAME=VALUE', anyText)('NAME=VALUE for each worker; may be repeated', {
        default: {},
        shownDefault: 'none',
      }),
    }),
    ...group('Job', {
      overwrite: JOB.overwrite,
      adopt: toggle('Keep outputs that another command made, or that were there before the job'),
      dryRun: JOB.dryRun,
      fsync: JOB.fsync,
    }),
    ...group(`${CLUSTER_HEADING}, one task to a node`, { ...CLUSTER, tasks: { ...CLUSTER.tasks, shownDefault: '1' } }),
  },
  examples: [
    ['fanout --manifest m.jsonl --output-dir codes -- python encode.py', 'A program as it is today'],
    [
      'fanout --manifest m.jsonl --output-dir codes -- python e.py {chunk_manifest} {output_dir}',
      'No GPU waits for another',
    ],
  ],
});
