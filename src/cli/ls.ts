import type { LsReport } from '../commands/ls.js';
import { untilAborted, writeTo } from '../io/bytes/chunks.js';
import { countOf, formatCount } from '../io/counts.js';
import { atMostOne } from '../options/checks.js';
import { type ListedSample, LS } from '../options/commands/inspect.js';
import { formatBytes, formatTable } from '../view/format.js';
import { cliCommand } from './command.js';
import { isSilent, runSession } from './session.js';
import { describeIgnored } from './shard-summary.js';

function plainLine({ key, fields }: ListedSample, wanted: readonly string[] | undefined): string {
  const shown = [...fields].filter(([field]) => wanted?.some((name) => name.toLowerCase() === field) ?? true);
  return `${key}\t${shown.map(([field, { bytes }]) => `${field}:${bytes}`).join(' ')}`;
}

function summaryTable({ shards, samples }: LsReport): string {
  const rows = shards.map((shard) => {
    const fields = Object.entries(shard.fields).map(
      ([name, field]) => `${name} (${formatCount(field.samples)}, ${formatBytes(field.bytes)})`,
    );
    return [shard.source, formatCount(shard.samples), formatBytes(shard.bytes), fields.join(', ')];
  });
  const total = ['total', formatCount(samples), formatBytes(shards.reduce((sum, { bytes }) => sum + bytes, 0)), ''];
  return formatTable([['shard', 'samples', 'data', 'fields'], ...rows, total]);
}

function describe({ ok, samples, shards }: LsReport, output: string | undefined): string {
  const sum = (kind: 'dotFiles' | 'other'): number => shards.reduce((total, { ignored }) => total + ignored[kind], 0);
  const damage = shards.flatMap((shard) => (shard.damage === null ? [] : [`shardmill: ${shard.damage}`]));
  const outcome = ok ? `${countOf(samples, 'samples')} in ${output}` : `${output} was not written.`;
  return [
    ...describeIgnored({ dotFiles: sum('dotFiles'), other: sum('other') }),
    ...damage,
    ...(output ? [outcome] : []),
  ].join('\n');
}

export const addLs = cliCommand(LS, async (options, flags) => {
  const { jsonLine, ls } = await import('../commands/ls.js');
  const { summary, jsonl } = flags;
  const wantsReport = flags.json || isSilent(flags);
  const fields = options.fields === undefined ? undefined : [options.fields].flat();
  const line = jsonl ? jsonLine : plainLine;
  const isToFile = options.output !== undefined;
  const listsSamples = !summary && !isToFile && (jsonl || !wantsReport);
  await runSession(
    flags,
    async (control) => {
      atMostOne({ '--summary': summary, '--jsonl': jsonl });
      const print = (text: string): Promise<void> => untilAborted(writeTo(process.stdout, text), control.signal);
      const onSamples = (samples: ListedSample[]): Promise<void> =>
        print(samples.map((sample) => `${line(sample, fields)}\n`).join(''));
      const report = await ls({
        ...options,
        ...control,
        ...(listsSamples && { onSamples, onProgress: undefined }),
        hash: jsonl,
        fields: jsonl || isToFile ? fields : undefined,
      });
      if (summary && !wantsReport) await print(`${summaryTable(report)}\n`);
      return report;
    },
    { describe: (report) => describe(report, options.output), usesStdout: listsSamples },
  );
});
