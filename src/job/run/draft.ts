// Drafts a job's next generation: what it takes over from the last one, and what is in its way. Nothing is written.
import { isOutdated, OUTDATED_CAUSE } from '../revisions.js';
import { paths } from '../store/folder.js';
import type { Generation } from '../store/generation.js';
import { type Histories, readAllJournals } from '../store/journal.js';
import { type Draft, drawSeed } from '../store/plan.js';
import { inheritInputs, replacesResults } from './gone-inputs.js';
import { refuseForeign, type ResultSlot } from './results.js';
import { findOccupied, recordedFiles, slotOf } from './survey.js';
import type { Job, JobKind, JobSpec, Run } from '../types.js';

export interface PlanRequest {
  folder: string;
  spec: JobSpec;
  kind: JobKind;
  /** For each phase. */
  tasks: number;
  /** Set under `--task`: many processes make this same request, so none may undo another's work. */
  isShare?: boolean;
  /** What to do about results that the job did not write. `overwrite` also redoes its own. */
  existing: 'refuse' | 'adopt' | 'overwrite';
  run: Omit<Run, 'job'>;
  /** Called when a new generation is in place, before any task can start on it. */
  onPlanned?: () => void;
}

/** The results that the items publish themselves. */
export async function listResults(job: Job, { kind, spec, run }: PlanRequest): Promise<ResultSlot[]> {
  return (await kind.listResults?.(spec.phases.flat(), { ...run, job })) ?? [];
}

/** The slots at the items' result paths that have something in them, and the records of `earlier` for those. */
export async function findTaken(
  job: Job,
  { kind, spec }: PlanRequest,
  earlier: Job | undefined,
): Promise<{ slots: ResultSlot[]; histories: Histories }> {
  const occupied = await findOccupied(job, kind, spec.phases.flat());
  // A result is recorded before it is renamed, so the journals are read second: they then explain all that was seen.
  const histories: Histories = earlier ? readAllJournals(paths.generation(earlier)) : new Map();
  return { slots: occupied.map((item) => slotOf(kind, job, item, histories)), histories };
}

/** For --overwrite. The records go on saying which files are the job's, by the settings with which they were written. */
function giveUpResults(histories: Histories, current: Job, { kind, spec }: PlanRequest, keepsUnplanned: boolean): void {
  const planned = new Set(spec.phases.flat().map(({ id }) => id));
  for (const [id, { owner }] of histories) {
    if (keepsUnplanned && !planned.has(id)) continue;
    const files = recordedFiles(kind, current, owner);
    if (!owner || !files) histories.delete(id);
    else histories.set(id, { owner: { ...owner, state: 'replace', files, result: undefined } });
  }
}

/** The next generation, and the records that it starts with. Nothing is written. */
export async function draftGeneration(
  request: PlanRequest,
  first: Draft,
  current: Job | undefined,
  keepsRecords: boolean,
): Promise<Generation> {
  const { folder, spec, kind, existing } = request;
  const generation = (current?.plan.generation ?? 0) + 1;
  const firstFormat = existing === 'overwrite' ? undefined : current?.plan.firstFormat;
  // Shards' versions are hashed over the settings, so equal ones keep their stored order.
  const { settings } = keepsRecords ? current!.plan : first.plan;
  const draft = { ...first, plan: { ...first.plan, settings, generation, firstFormat } };
  if (spec.drawsSeed) draft.plan.seed = (existing !== 'overwrite' ? current?.plan.seed : undefined) ?? drawSeed();
  const job = { folder, plan: draft.plan, records: current?.records };
  const { slots, histories } = await findTaken(
    job,
    request,
    current?.plan.kind === kind.name || keepsRecords ? current : undefined,
  );
  const inherits = current && existing !== 'overwrite' && replacesResults(kind);
  const usedInputs = inherits ? await inheritInputs(kind, spec.phases.flat(), { ...request.run, job: current }) : [];
  if (existing === 'refuse') refuseForeign([...slots, ...(await listResults(job, request))], kind.canAdopt);
  if (current && existing === 'overwrite') giveUpResults(histories, current, request, keepsRecords);
  for (const slot of slots) if (slot.conflict()) slot.takeOver();
  if (current && isOutdated(current)) for (const history of histories.values()) history.cause ??= OUTDATED_CAUSE;
  return { job, draft, histories, usedInputs };
}
