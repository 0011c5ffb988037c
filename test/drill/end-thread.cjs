// Loaded into every thread of a drilled command. It ends each worker thread that lives to see the given time.
const { isMainThread } = require('node:worker_threads');

const wait = Number(process.env.DRILL_END_THREADS_AT) - Date.now();
if (!isMainThread && wait > 0) setTimeout(() => process.exit(1), wait).unref();
