// A reporter for node's test runner. It writes one line: what was skipped, and how to get it.

/** By the reason that a test gives for its skip. The first match counts. */
const REMEDIES = [
  [/Python readers/, 'install micromamba or python3-venv, or set SHARDMILL_TEST_PYTHON'],
  [/MinIO/, 'install micromamba'],
  [/git history/, 'use a full clone, or run "git fetch --unshallow"'],
  [/\.\.\/shared/, 'put the shared folder beside this checkout'],
  [/CI=true/, 'run "CI=true npm test -- test/product/install.js"'],
  [/the addon/, 'run "node native/build.js", which names what it lacks'],
  [/zscale/, 'set SHARDMILL_FFMPEG to a build that has it'],
  [/prlimit|flock|setsid|setpriv/, 'install util-linux'],
  [/gcc$|sanitizers|qemu|sbatch/, 'run "node scripts/ci-setup.js" as root on Debian'],
  [/^needs (?!a processor)/, 'install it'],
];

function describe([reason, count]) {
  const remedy = REMEDIES.find(([pattern]) => pattern.test(reason))?.[1];
  return `${count} × ${reason.replace(/ \(see .*\)$/, '')}${remedy ? ` (${remedy})` : ''}`;
}

export default async function* reportSkips(events) {
  const counts = new Map();
  for await (const { type, data } of events) {
    if (type !== 'test:pass' || !data.skip) continue;
    const reason = data.skip === true ? 'no reason given' : data.skip;
    counts.set(reason, (counts.get(reason) ?? 0) + 1);
  }
  const commonestFirst = [...counts].sort((a, b) => b[1] - a[1]);
  yield `Skipped: ${commonestFirst.map(describe).join('; ') || 'nothing'}.\n`;
}
