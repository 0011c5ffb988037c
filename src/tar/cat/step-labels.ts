/** How reports name the steps of `cat` that have no input of their own. Stored plans hold these too. */
export const CAT_STEP_LABELS = { settle: 'the shard borders', write: 'stretch', finish: 'the last check' };
