#!/usr/bin/env node
// gzip runs on libuv's threads. Their number is fixed by the first ES module that loads, so it is set from here.
process.env.UV_THREADPOOL_SIZE ??= String(Math.min(64, require('node:os').availableParallelism() + 2));
void import('../dist/src/cli/main.js');
