#!/usr/bin/env node
// gzip runs on libuv's threads. Their number is fixed by the first ES module that loads, so it is set from here.
process.env.UV_THREADPOOL_SIZE ??= String(Math.min(64, require('node:os').availableParallelism() + 2));

// If the command ever waited for something that cannot come, Node would run out of work and exit with 0.
function onDrained() {
  console.error('shardmill: the run ended before its work did; this is a bug');
  process.exitCode = 1;
}
process.once('beforeExit', onDrained);

require('./start.cjs')
  .start('src/cli/main.js')
  .catch((error) => {
    console.error(`shardmill: cannot start: ${process.argv.includes('--verbose') ? error.stack : error.message}`);
    process.exitCode = 2;
  })
  .finally(() => process.off('beforeExit', onDrained));
