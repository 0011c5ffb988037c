// The commits that have been released, oldest first. Main must open the job folders of each, and give its shuffles.
export const RELEASED_COMMITS = ['90414d2', '2a46e3c'];
/** Programs that follow this one's docs keep working, but for the breaks in breaks.js. */
export const LAST_RELEASE = RELEASED_COMMITS.at(-1);
