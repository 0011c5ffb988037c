import type { AuditReport } from '../commands/audit.js';
import { formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import { AUDIT } from '../options/commands/fanout.js';
import { formatBytes, formatTable } from '../view/format.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';

const some = ({ count, examples }: { count: number; examples: string[] }): string =>
  formatCount(count) + (count > 0 ? ` (${examples.slice(0, 5).join(', ')}${count > 5 ? ', ...' : ''})` : '');

const withCause = ({ id, cause }: { id: string; cause: string }): string => `${id}: ${cause}`;

export function describeAudit(audit: Omit<AuditReport, 'output'>): string {
  const { fileBytes, array, missing, damaged, setAside } = audit;
  const lost = setAside.examples.filter(({ isRedone }) => !isRedone).map(withCause);
  const badLines = audit.badLines.map(({ line }) => `line ${line}`);
  const sizes = Object.entries(fileBytes ?? {}).map(([name, bytes]) => `${name} ${formatBytes(bytes)}`);
  const rows = [
    ['entries', formatCount(audit.entries)],
    // Rounding down never shows 100% for less.
    ['valid outputs', `${formatCount(audit.valid)} (${Math.floor(10_000 * audit.successRate) / 100}%)`],
    ['missing', some(missing)],
    ['of those, damaged', formatCount(damaged.count)],
    ['unexpected files', some(audit.unexpected)],
    ['duplicate ids', some(audit.duplicates)],
  ];
  if (setAside.count > 0)
    rows.push(['set aside', `${formatCount(setAside.count)}${lost.length === 0 ? ', and made again' : ''}`]);
  if (badLines.length > 0) rows.push(['bad lines skipped', some({ count: badLines.length, examples: badLines })]);
  if (sizes.length > 0) rows.push(['file size', sizes.join(', ')]);
  if (array) {
    const dtypes = Object.entries(array.dtypes).map(([dtype, count]) => `${dtype} (${formatCount(count)})`);
    rows.push(
      [`dtypes${array.name && ` of ${array.name}`}`, dtypes.join(', ')],
      ['sample shapes', array.sampleShapes.map((shape) => `(${shape.join(', ')})`).join(' ')],
      ['mean first dimension', array.meanFirstDimension?.toFixed(1) ?? 'none'],
    );
  }
  const lines = [formatTable(rows)];
  if (damaged.count > 0) lines.push(`Damaged:${listSome(damaged.examples.map(withCause))}`);
  if (lost.length > 0) lines.push(`In the job folder's set-aside, and not made again:${listSome(lost, 5)}`);
  if (!audit.ok)
    lines.push(`The missing ids are in ${audit.missingIdsFile}, and their lines in ${audit.missingManifest}.`);
  return lines.join('\n');
}

export const addAudit = cliCommand(AUDIT, async (options, flags) => {
  const { audit } = await import('../commands/audit.js');
  await runSession(flags, (control) => audit({ ...options, ...control }), { describe: describeAudit, isData: true });
});
