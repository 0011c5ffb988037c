import type { Argv } from 'yargs';
import type { FanoutReport } from '../commands/fanout.js';
import { refuseValue } from '../options/checks.js';
import { describeAudit, manifestFlags } from './audit.js';
import { clusterFlags } from './cluster-flags.js';
import { listFlag, numberFlag, positionals, recordFlags, repeatedFlag, switchFlag } from './flags.js';
import { type GlobalFlags, runSession } from './session.js';

const USAGE = `$0 fanout --manifest M --output-dir D -- COMMAND...

Placeholders: {chunk_manifest} (best), {manifest}, {output_dir}, {chunk}, {chunks}, {device}.
A command with none gets --jsonl_path M --output_dir D --chunk_id I --total_chunks N.`;

const workerFlags = {
  devices: listFlag('The GPUs [CUDA_VISIBLE_DEVICES, then nvidia-smi]', String),
  'per-device': numberFlag('per-device', 'Workers on each GPU [1]'),
  workers: numberFlag('workers', 'This many workers, with no GPU'),
  stagger: numberFlag('stagger', "Seconds between the workers' starts [2]"),
  env: repeatedFlag('NAME=VALUE for each worker; may be repeated'),
  'chunk-size': numberFlag('chunk-size', 'Entries in each {chunk_manifest} [large first, then small]'),
  'keep-manifest': switchFlag('Always pass the manifest itself, not its missing entries'),
  'keep-going': switchFlag('Try every entry, even if the program seems to fail on all'),
  retries: numberFlag('retries', 'How often work that got nowhere is tried again [2]'),
  'stall-timeout': numberFlag('stall-timeout', 'Stop a worker after this many seconds with no line and no output'),
  'dry-run': recordFlags['dry-run'],
};

function readEnv(pairs: readonly string[] = []): Record<string, string> {
  return Object.fromEntries(
    pairs.map(
      (pair) => (/^([^=]+)=(.*)$/s.exec(pair) ?? refuseValue('--env', 'NAME=VALUE', pair)).slice(1) as [string, string],
    ),
  );
}

function describe({ dryRun, audit, failures, jobDir }: FanoutReport): string {
  if (dryRun) return 'Dry run: the manifest, the devices and the program are in order. Nothing was started.';
  const logs =
    failures.length > 0
      ? [`The workers' logs are in ${jobDir}/worker_logs. The same command does what is missing.`]
      : [];
  const result = audit ? [describeAudit(audit)] : failures.length === 0 ? ["This task's part is done."] : [];
  return [...result, ...failures.map(({ cause }) => `shardmill: ${cause}`), ...logs].join('\n');
}

export function addFanout(cli: Argv<GlobalFlags>): void {
  cli.command(
    'fanout',
    'Run a program over a manifest on every GPU',
    (command) =>
      command
        .usage(USAGE)
        .options({ ...manifestFlags, ...workerFlags, ...clusterFlags })
        .group(Object.keys(manifestFlags), 'Manifest and outputs:')
        .group(Object.keys(workerFlags), 'Workers:')
        .group(Object.keys(clusterFlags), 'Cluster, one task to a node:')
        .example('$0 fanout --manifest m.jsonl --output-dir codes -- python encode.py', 'A program as it is today')
        .example(
          '$0 fanout --manifest m.jsonl --output-dir codes -- python e.py {chunk_manifest} {output_dir}',
          'No GPU waits for another',
        ),
    async (argv) => {
      const { fanout } = await import('../commands/fanout.js');
      await runSession(
        argv,
        (control) => fanout({ ...argv, command: positionals(argv), env: readEnv(argv.env), ...control }),
        { describe },
      );
    },
  );
}
