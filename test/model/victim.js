// Makes one library call in a process of its own, for its parent to kill.
const shardmill = await import('../../dist/src/index.js');
const [name, options] = process.argv.slice(2);
process.send('loaded', () => process.disconnect());
await shardmill[name](JSON.parse(options));
