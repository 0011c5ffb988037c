// What follows `clips` in the chain: `ls`, `fanout` and `cat --attach`. Every sample must get its own embedding.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { sha256, succeed } from '../helpers/run.js';
import { call, callAndAbort } from './calls.js';
import { filesIn, hashesIn, samplesIn } from './outputs.js';

/** Its embedding is a hash of the sample's first picture and caption. */
const WORKER = `while IFS='"' read -r _ _ _ key _ _ _ shard _; do
  [ -e "$2/$key.emb" ] || tar -xOf "$shard" "$key.000.jpg" "$key.txt" | sha256sum > "$2/$key.emb"
done < "$1"`;

const FANOUT = {
  manifest: 'samples.jsonl',
  idField: '__key__',
  output: 'embeddings',
  pattern: '{id}.emb',
  workers: 1,
  stagger: 0,
  command: ['sh', '-c', WORKER, 'sh', '{chunk_manifest}', '{output_dir}'],
};
const CAT = { inputs: ['out'], attach: ['embeddings'], output: 'train/s-%06d.tar', maxCount: 4 };

const embeddingOf = ({ fields }) => sha256(Buffer.concat([fields['000.jpg'], fields.txt]));

async function checkAttached({ report, refusal }) {
  assert.equal(refusal, undefined, `cat --attach was refused: ${refusal}`);
  assert.ok(report.ok, `cat --attach failed: ${report.failures[0]?.cause}`);
  const clips = (await samplesIn('out')).map((clip) => `${clip.key} ${embeddingOf(clip)} ${embeddingOf(clip)}`);
  const attached = (await samplesIn('train')).map(
    (sample) => `${sample.key} ${embeddingOf(sample)} ${String(sample.fields.emb).slice(0, 64)}`,
  );
  assert.deepEqual(attached, clips, 'the samples do not have their own embeddings');
}

export async function runRestOfChain({ notes, draw, log, tuning }) {
  // The lines of `ls --jsonl` come from the command alone.
  writeFileSync(FANOUT.manifest, (await succeed(['ls', 'out', '--jsonl'])).bytes);
  const cat = { ...CAT, ...tuning };
  if (draw(4) === 0) {
    log('fanout is aborted');
    await callAndAbort('fanout', FANOUT, draw(100));
    const unchanged = hashesIn('train');
    const early = await call('cat', cat);
    if (early.refusal) assert.deepEqual(hashesIn('train'), unchanged, 'a refused cat --attach changed its output');
    else await checkAttached(early);
  }
  const { report, refusal } = await call('fanout', FANOUT);
  assert.ok(report?.ok, `fanout did not finish: ${refusal ?? report.failures[0]?.cause}`);

  const shards = filesIn('out', /\.tar$/);
  const isShardGone = notes.shards?.some((shard) => !shards.includes(shard));
  notes.shards = shards;
  const before = hashesIn('train');
  let outcome = await call('cat', cat);
  if (outcome.refusal && isShardGone) {
    log('cat --attach is refused, and gets --overwrite');
    assert.deepEqual(hashesIn('train'), before, 'a refused cat --attach changed its output');
    outcome = await call('cat', { ...cat, overwrite: true });
  }
  await checkAttached(outcome);
}
