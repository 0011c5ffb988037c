// Stand-ins for Slurm's programs, which play the sites and faults that a real Slurm will not play on demand.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { expectExit, newFolder, writeScript } from '../helpers/run.js';

export const TIMED_OUT = 'error: Socket timed out on send/recv operation';
const PARTITIONS = `PartitionName=p Default=NO DefaultTime=00:05:00 MaxTime=1-00:00:00
PartitionName=short Default=YES DefaultTime=NONE MaxTime=00:02:00
PartitionName=long Default=NO DefaultTime=NONE MaxTime=UNLIMITED`;

/** Each program notes its call, and fails with the next line of `<name>.errors` for as long as there is one. */
export function newSite() {
  const cwd = newFolder();
  const write = (name, text) => fs.writeFileSync(join(cwd, name), text);
  const read = (name) => fs.readFileSync(join(cwd, name), 'utf8');
  const program = (name, body) => {
    write(`${name}.calls`, '');
    write(`${name}.errors`, '');
    writeScript(
      join(cwd, 'bin', name),
      `cd "${cwd}"; echo "$*" >> ${name}.calls
error=$(sed -n "$(wc -l < ${name}.calls)p" ${name}.errors)
[ -z "$error" ] || { echo "$error" >&2; exit 1; }
case "$1" in --clusters=*) echo "Problem talking to database: Resource temporarily unavailable" >&2; exit 1;; esac
${body}`,
    );
  };
  fs.mkdirSync(join(cwd, 'bin'));
  write('queue', '');
  write('m.jsonl', [...'abcd'].map((id) => `{"id":"${id}"}\n`).join(''));
  program(
    'sbatch',
    `for word; do case $word in --array=*) last=\${word#--array=0-};; esac; done
env > env; id=$((100 + $(wc -l < sbatch.calls)))
for i in $(seq 0 $last); do printf '%s\\t%s\\t%s\\tPENDING\\tx\\t%s\\t%s\\n' $id $id $i "$word" $(date +%s); done >> \${QUEUE:-queue}
[ -z "$LOSES_REPLY" ] || { echo "${TIMED_OUT}" >&2; exit 1; }
echo "$id$SUFFIX"`,
  );
  program('squeue', 'cat queue');
  program('scancel', ': > queue');
  program(
    'scontrol',
    `case "$*" in
*config) echo "ClusterName = here\nMaxArraySize = 1001\nSchedulerParameters = bf_continue,max_array_tasks=\${MAX_TASKS:-1000}";;
*partition) echo "${PARTITIONS}";;
esac`,
  );
  const PATH = `${join(cwd, 'bin')}:${process.env.PATH}`;
  const run = (status, line, env) =>
    expectExit(status, line.split(' '), { cwd, env: { PATH, SHARDMILL_POLL_SECONDS: '0.1', ...env } });
  const calls = (name) => read(`${name}.calls`).split('\n').slice(0, -1);
  return {
    cwd,
    PATH,
    read,
    write,
    run,
    calls,
    failNext: (name, ...errors) => write(`${name}.errors`, '\n'.repeat(calls(name).length) + `${errors.join('\n')}\n`),
    submit: (status, env, flags = '--partition p') =>
      run(status, `fanout --manifest m.jsonl --output-dir o --tasks 4 --workers 1 ${flags} -- true {output_dir}`, env),
    queued: async () => (await run(1, 'status o --json')).json.tasks.queued,
  };
}
