// What the summary of `frames` and `clips` asks of a report. It loads before their head start, so it must import little.
import { isStepLabel } from '../extract/step-labels.js';
import type { JobReport } from '../job/types.js';

export const hasFailedVideo = ({ failures }: JobReport): boolean => failures.some(({ source }) => !isStepLabel(source));
