// The commits that have been released. The tests in this folder hold main against each of them.
export const RELEASED_COMMITS = ['90414d2', '2a46e3c'];
