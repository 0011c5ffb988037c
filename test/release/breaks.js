// What main does differently from the last release on purpose. Each key is the bold start of an entry in CHANGELOG.md.
// The other tests in this folder allow no difference, so a break that is not here fails them.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { FANOUT, FANOUT_OUTPUTS, WORKER } from './inputs.js';

/**
 * `observe` runs a version in a folder that has `inputs`. It gives `was` in the release, and `now` in main. A break that
 * needs inputs of its own names the file that tests it, as `shownIn`.
 */
const exit = (line, inputs = ['tars'], was = 0) => ({
  inputs,
  observe: async (version, cwd) => (await version.start(line, { cwd }).result).status,
  was,
  now: 2,
});

const samples = (line, was, now) => ({
  inputs: ['tars'],
  async observe(version, cwd) {
    for (const name of ['a', 'b']) writeFileSync(`${cwd}/${name}.txt`, `tars/${name}.tar\n`);
    return (await version.expectExit(0, `${line} -o out/all.tar --json`, { cwd })).json.samples;
  },
  was,
  now,
});

/**
 * Runs a shell script, in which `s` is the version's command, `cut` writes shards and `fan` runs fanout. It observes what
 * the script prints.
 */
const script = (text, was, now, inputs = ['tars']) => ({
  inputs,
  observe(version, cwd) {
    const prelude = `s() { "${process.execPath}" "${version.bin}" "$@"; }
      cut() { s cat tars/a.tar -q -o out/%d.tar --max-count 40 "$@"; }
      fan() { s ${FANOUT} -q --retries 0 $FLAGS ${WORKER} "$@"; }`;
    return spawnSync('bash', ['-c', `${prelude}\n${text}`], { cwd, encoding: 'utf8' }).stdout.trim();
  },
  was,
  now,
});
const refused = (text, inputs) => script(`${text}; echo $?`, '0', '2', inputs);

const FRAME_SHARDS = 's frames videos -q -o out/%d.tar --videos-per-shard 1';

const RERUNS = {
  "Default keys of a manifest's clips come from the video and its range": script(
    's clips -q --manifest videos/clips.csv --count 1 -o out/c.tar; tar tf out/c.tar | head -c 7',
    '0000000',
    'a_0-end',
    ['videos'],
  ),
  'Videos stay in their shards': script(
    `mv videos/a.mp4 .; ${FRAME_SHARDS}; mv a.mp4 videos; ${FRAME_SHARDS}; tar tf out/0.tar | head -c 1`,
    'a',
    'b',
    ['videos'],
  ),
  'Results whose inputs are gone stay': script(
    `${FRAME_SHARDS}; rm videos/a.mp4; ${FRAME_SHARDS}; ls out | wc -l`,
    '3',
    '4',
    ['videos'],
  ),
  'Moved videos are refused': refused(
    'c() { s clips --manifest m.csv --count 1 -q -o out/%d.tar; }; printf "video\\nvideos/a.mp4\\n" > m.csv; c; mv videos w; sed -i s,videos/,w/, m.csv; c',
    ['videos'],
  ),
  'Leftover shards of a `pipe:` output fail the run': script(
    'p() { s cat tars/a.tar -q -o "pipe:cat > out/%d.tar" --max-count 40 --logs-dir logs; }; p; cp tars/d.tar tars/a.tar; p; echo $?',
    '0',
    '1',
  ),
  'A changed shard is refused': refused('cut; echo more >> out/0.tar; cut'),
  'Your files in a frame folder stay': script(
    'f() { s frames videos/a.mp4 -q -o out/f "$@"; }; f; touch out/f/a/x.json; f --overwrite; ls out/f/a | grep -c json',
    '0',
    '1',
    ['videos'],
  ),
  '`--overwrite` removes all shards that match the pattern': script(
    'cp tars/b.tar out/9.tar; cut --overwrite; ls out | wc -l',
    '3',
    '2',
  ),
  'Shards of another split are refused': refused(
    'mkdir out/test; cp tars/b.tar out/test/0.tar; s cat tars/a.tar --split a=1,b=1 -o "out/{split}/%d.tar"',
  ),
  'Stale index files are removed': script(
    'cut; s index -q out; cp tars/b.tar tars/a.tar; cut; ls out | grep -c shardindex',
    '1',
    '0',
  ),
  '`ls --jsonl` lines have a `__hash__`': script('s ls tars/a.tar --jsonl | grep -c __hash__', '0', '70'),
  '`--attach` refuses an unfinished `fanout` job': refused(
    `s ${FANOUT} --retries 0 -- sh -c 'echo > $0/0.txt' {output_dir}; s cat tars/a.tar --attach out/texts -o out/a.tar`,
    ['tars', 'program'],
  ),
  '`fanout` refuses a changed command': refused('fan; fan other', ['program']),
  '`fanout` redoes a changed line': script(
    `fan; sed -i '1s/}/, "a": true}/' program/m.jsonl; s audit ${FANOUT_OUTPUTS} >&2; echo $?`,
    '0',
    '1',
    ['program'],
  ),
  '`fanout` refuses older files that nothing proves whole': refused('mkdir out/texts; echo x > out/texts/0.txt; fan', [
    'program',
  ]),
  '`fanout` refuses two different lines with one id': refused(`echo '{"id": 0, "a": true}' >> program/m.jsonl; fan`, [
    'program',
  ]),
  '`fanout` redoes what a crashed program was writing': { shownIn: '../fanout/numpy.full.js' },
};

/** `row` makes a clip of a manifest with these lines, and prints the exit code. `show` prints a field of the clips. */
const manifest = (text, was, now) =>
  script(
    `row() { printf '%s\\n' "$@" > videos/m.csv; s clips -q --manifest videos/m.csv --count 2 $FLAGS -o out/c.tar; echo $?; }
    show() { tar xOf out/c.tar --wildcards "*.$1"; }
    ${text}`,
    was,
    now,
    ['videos'],
  );

const MEANINGS = {
  'Labels that are names need `--classes FILE`': manifest('row video,label a.mp4,dog', '0', '2'),
  'A label must be a whole number or a name': manifest('row video,label a.mp4,5 b.mp4,NaN', '0', '2'),
  'More columns are taken for the range': manifest(
    `row video,start_frame,end_frame a.mp4,2,5 > /dev/null; show json | grep -o '"frames":[^]]*]'`,
    '"frames":[0,8]',
    '"frames":[2,4]',
  ),
  'An unused column that looks like a range is refused': manifest(
    'row video,time_start,time_end a.mp4,0.1,0.2',
    '0',
    '2',
  ),
  'Links in `meta` lose their signature and password': manifest(
    `row video,thumb 'a.mp4,http://127.0.0.1/a.jpg?X-Amz-Signature=S' > /dev/null; show json | grep -c Signature`,
    '1',
    '0',
  ),
  'Two columns that differ only in case are refused': manifest('row Video,VIDEO a.mp4,b.mp4', '0', '2'),
  'Every sample has `txt` if any video has a caption': manifest(
    'echo dog > videos/a.txt; s clips -q videos --count 1 -o out/c.tar; tar tf out/c.tar | grep -c txt',
    '1',
    '4',
  ),
  'Flags that could only give padded clips are refused': manifest(
    'FLAGS="--fps 1 --clip-seconds 0.1" row video a.mp4',
    '0',
    '2',
  ),
  "A list is dealt out over a row's ranges only if that fits its whole column": { shownIn: '../clips/rows.test.js' },
  'Tables are read more exactly': { shownIn: '../clips/table-formats.test.js' },
  'A video in a tar takes only the sidecars of its own stem': { shownIn: '../clips/captions.full.js' },
  '`clips`, and `frames` that scales, make pixels square and deinterlace': { shownIn: '../frames/as-shown.full.js' },
  'With `--fps`, a clip takes the frame on screen': { shownIn: '../frames/timing.test.js' },
  'Masks keep their values and format': { shownIn: '../shards/masks.test.js' },
  "A JSON's `width` and `height` follow the image": { shownIn: '../shards/masks.test.js' },
  'JSON that seems to hold coordinates is refused': { shownIn: '../shards/masks.test.js' },
  'Masks and boxes that cannot follow their image are refused': { shownIn: '../shards/annotations.test.js' },
  '`.bmp` fields are images': { shownIn: '../shards/images.test.js' },
  '`--drop-undecodable` drops every image that cannot be converted': { shownIn: '../shards/images.test.js' },
  'Our frames and clips are split by their video': { shownIn: '../shards/meaning.test.js' },
  'Key lists and `--attach` match escaped keys': { shownIn: '../shards/meaning.test.js' },
  '`verify` fails when one number names two classes': { shownIn: '../shards/meaning.test.js' },
  "`verify` and `index` fail on a shard that Python's `webdataset` reads only in part": script(
    'cat tars/a.tar tars/c.tar > j.tar; s verify j.tar >/dev/null; echo $?',
    '0',
    '1',
  ),
  'A filter or `--attach` that leaves or matches nothing fails': script(
    's cat tars/a.tar --where false -o out/a.tar; echo $?',
    '0',
    '1',
  ),
  'What an expression prints goes to stderr': script(
    `s cat tars/a.tar --where 'console.log("seen") ?? true' -o out/a.tar | grep -c seen`,
    '70',
    '0',
  ),
  '`--index` and `index` write a dataset card': script('cut --index; ls out | grep -c README', '0', '1'),
  'A lost reference frame is damage': { shownIn: '../frames/losses.test.js' },
};

export const BREAKS = {
  ...MEANINGS,
  ...RERUNS,
  'Lists add up': samples('cat -T a.txt -T b.txt', 90, 160),
  'Inputs beside a list count': samples('cat tars/c.tar -T a.txt', 70, 130),
  'A second output is refused': exit('cat tars/a.tar -o out/a.tar -o out/b.tar'),
  'An empty value is refused': exit(['cat', 'tars/a.tar', '--exclude-keys', '', '-o', 'out/a.tar']),
  'A switch takes only yes or no': exit('verify tars/a.tar --deep=please'),
  '`ls` and `verify` refuse a video': script('s ls "$(ls videos/*.mp4 | head -1)" >/dev/null; echo $?', '1', '2', [
    'videos',
  ]),
  'The reports of `verify` and `preview` have more kinds': { shownIn: 'library.full.js' },
  'A stray argument is refused': exit('doctor now'),
  'Every number has a range': exit('frames videos/a.mp4 -o out/f --dry-run --stall-timeout 9999999', ['videos']),
  'An unfilled placeholder is refused': exit('cat tars/a.tar -o out/{name}.tar'),
  'An unknown option is refused': {
    inputs: ['tars'],
    async observe(version, cwd) {
      const { ls } = await import(pathToFileURL(version.library));
      return ls({ inputs: [`${cwd}/tars`], feilds: ['txt'] }).then(
        () => 'ran',
        (error) => error.message,
      );
    },
    was: 'ran',
    now: 'ls has no option feilds; did you mean fields?',
  },
  '`lerobot merge --shards-dir` needs `--num-shards`': refused(
    'mv sets/a sets/shard_0000; s lerobot merge --shards-dir sets -q -o out/m >/dev/null',
    ['sets'],
  ),
  "A single archive needs an archive's name": exit('cat tars/a.tar -o folder'),
  'Text must be UTF-8': {
    ...exit(),
    observe(version, cwd) {
      writeFileSync(`${cwd}/keys.txt`, Buffer.from('caf\xe9\n', 'latin1'));
      return exit('cat tars/a.tar --exclude-keys keys.txt -o out/a.tar').observe(version, cwd);
    },
  },
  'A caption that links out of its tar fails its video': {
    inputs: ['videos'],
    observe(version, cwd) {
      symlinkSync('/nowhere.txt', `${cwd}/videos/a.txt`);
      execFileSync('tar', ['cf', '../linked.tar', 'a.mp4', 'a.txt'], { cwd: `${cwd}/videos` });
      return exit('clips linked.tar --count 1 -o out/c.tar').observe(version, cwd);
    },
    was: 0,
    now: 1,
  },
  '`fanout` and `audit` refuse a URL as their output': exit(
    `fanout --manifest program/m.jsonl -o s3://lab/texts --workers 1 --dry-run ${WORKER}`,
    ['program'],
  ),
  'Job folders have format 2': {
    inputs: ['tars'],
    async observe(version, cwd) {
      const { jobDir } = (await version.expectExit(0, 'cat tars/a.tar -o out/%d.tar --json', { cwd })).json;
      return JSON.parse(readFileSync(`${jobDir}/plans/00001/plan.json`, 'utf8')).formatVersion;
    },
    was: 1,
    now: 2,
  },
  "The first release's `to-video` results are made again": { shownIn: 'half-done.js' },
};

export function listedBreaks(changelog) {
  const section = /^## Breaks\n(.*?)^## /ms.exec(changelog);
  assert.ok(section, 'the changelog has no section on breaks');
  return [...section[1].matchAll(/^- \*\*(.+?)\.?\*\*/gm)].map(([, name]) => name);
}
