// How reports name the items of `frames` and `clips` that are no videos. Stored plans hold these too.
import { CAT_STEP_LABELS } from '../tar/cat/step-labels.js';

export const STEP_LABELS = { table: 'the table', shots: 'the table of shots', sort: 'sorting, part' };

const { write, ...others } = CAT_STEP_LABELS;
const STEP = new RegExp(`^(${Object.values({ ...STEP_LABELS, ...others }).join('|')}|${write} \\d)`);

/** A failure has only its source to say whether it is a step's or a video's. */
export const isStepLabel = (source: string): boolean => STEP.test(source);
