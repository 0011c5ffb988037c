// Loaded into a command with --require. At its exit it prints the CPU time of its main thread, and of all of it.
const { readFileSync, writeSync } = require('node:fs');

process.execArgv = []; // helper processes would inherit the flag
process.on('exit', () => {
  const main = parseInt(readFileSync(`/proc/self/task/${process.pid}/schedstat`, 'utf8')) / 1e9;
  const { user, system } = process.cpuUsage();
  const stat = readFileSync('/proc/self/stat', 'utf8');
  const [childUser, childSystem] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(13, 15);
  const all = (user + system) / 1e6 + (Number(childUser) + Number(childSystem)) / 100;
  writeSync(2, `\nCPU seconds: ${JSON.stringify({ main, all })}\n`);
});
