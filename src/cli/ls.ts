import { isUtf8 } from 'node:buffer';
import type { LsReport } from '../commands/ls.js';
import { untilAborted, writeTo } from '../io/bytes/chunks.js';
import { formatCount } from '../io/counts.js';
import { atMostOne } from '../options/checks.js';
import { type ListedSample, LS } from '../options/commands/inspect.js';
import { formatBytes, formatTable } from '../view/format.js';
import { cliCommand } from './command.js';
import { isSilent, runSession } from './session.js';
import { describeIgnored } from './shard-summary.js';

/** A JSON field is put in as it is written, so that its long numbers keep every digit. */
function jsonValue(field: string, data: Buffer | undefined): string {
  if (data === undefined) return 'null';
  if (!isUtf8(data)) return JSON.stringify({ base64: data.toString('base64') });
  const text = data.toString();
  try {
    if (/(^|\.)json$/i.test(field) && JSON.parse(text) !== undefined) return text.replace(/\s*[\r\n]\s*/g, '');
  } catch {
    // Not JSON after all, so it is shown as text.
  }
  return JSON.stringify(text);
}

function jsonLine({ key, source, fields, hash }: ListedSample, wanted: readonly string[] | undefined): string {
  if (!wanted) {
    const sizes = [...fields].map(([field, { bytes }]) => [field, bytes] as const);
    return JSON.stringify({ __key__: key, source, bytes: Object.fromEntries(sizes), __hash__: hash });
  }
  const values = wanted.map(
    (field) => `,${JSON.stringify(field)}:${jsonValue(field, fields.get(field.toLowerCase())?.data)}`,
  );
  return `{"__key__":${JSON.stringify(key)}${values.join('')},"__hash__":"${hash}"}`;
}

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

function describe({ shards }: LsReport): string {
  const sum = (kind: 'dotFiles' | 'other'): number => shards.reduce((total, { ignored }) => total + ignored[kind], 0);
  const damage = shards.flatMap((shard) => (shard.damage === null ? [] : [`shardmill: ${shard.damage}`]));
  return [...describeIgnored({ dotFiles: sum('dotFiles'), other: sum('other') }), ...damage].join('\n');
}

export const addLs = cliCommand(LS, async (options, flags) => {
  const { ls } = await import('../commands/ls.js');
  const { summary, jsonl } = flags;
  const wantsReport = flags.json || isSilent(flags);
  const fields = options.fields === undefined ? undefined : [options.fields].flat();
  const line = jsonl ? jsonLine : plainLine;
  const listsSamples = !summary && (jsonl || !wantsReport);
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
        fields: jsonl ? fields : undefined,
      });
      if (summary && !wantsReport) await print(`${summaryTable(report)}\n`);
      return report;
    },
    { describe, usesStdout: listsSamples },
  );
});
