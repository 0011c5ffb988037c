// Hugging Face `datasets` loads indexed folders, whatever their first samples hold.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { cat, writeSamples } from '../../dist/src/index.js';
import { needsPython, newFolder, python } from '../helpers/run.js';

const LOAD = `
import json, os, sys
os.environ.update(HF_HUB_OFFLINE='1', HF_ENDPOINT='http://127.0.0.1:9', HF_HOME=sys.argv[1] + '/hf', HF_DATASETS_DISABLE_PROGRESS_BARS='1')
import datasets
load = lambda name: datasets.load_dataset(sys.argv[1] + '/' + name)
rows = list(load('odd')['train'])
assert [row['json'] for row in rows[6:]] == [
    dict(note='blurry', n=1.0, hash=2**64 - 1, mixed='a', boxes=[dict(x=1, y=None), dict(x=None, y=2.5)], loose=[None, 1, 'a'], empty={}, vast=str(10**24)),
    dict(note=None, n=2.0, hash=3, mixed=[1], boxes=[], loose=None, empty=None, vast=None)], rows[6:]
assert type(rows[7]['json']['n']) is float
assert [rows[6][name] for name in ['txt', 'cls', 'né: "x".BIN', 'npy']] == ['late', 3, b'raw', [[1, 2]]], rows[6]
print(json.dumps({name: {split: len(rows) for split, rows in load(name).items()} for name in ['sets', 'sets/held-out', 'named']}))
`;

test('datasets loads sparse and mixed values, late fields, and splits', needsPython, async () => {
  const root = newFolder();
  const header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1, 2), }".padEnd(117);
  const late = {
    json: '{"note":"blurry","n":1.0,"hash":18446744073709551615,"mixed":"a","boxes":[{"x":1},{"y":2.5}],"loose":[null,1,"a"],"empty":{},"vast":1000000000000000000000000}',
    txt: 'late',
    cls: '3',
    'né: "x".BIN': 'raw',
    npy: Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header}\n\x01\x02`, 'latin1'),
  };
  const all = [...Array(6).fill({ json: '{"note":null}' }), late, { json: '{"n":2,"hash":3,"mixed":[1],"boxes":[]}' }];
  const samples = all.map((fields, i) => ({ key: 'abcdefgh'[i], fields }));
  await writeSamples(samples, { output: join(root, 'odd/x[1]-%d.tar'), maxCount: 7, index: true });
  const indexed = { inputs: [join(root, 'odd')], index: true };
  const { splits } = await cat({
    ...indexed,
    split: { train: 1, 'held-out': 1 },
    output: join(root, 'sets/{split}/%d.tar'),
  });
  await cat({ ...indexed, output: join(root, 'named/train-%02d.tar.gz'), maxCount: 3 });
  await cat({ ...indexed, output: join(root, 'named/val.tar'), count: 2 });
  assert.deepEqual(await python(LOAD, root), {
    sets: { train: splits.train, held_out: splits['held-out'] },
    'sets/held-out': { train: splits['held-out'] },
    named: { train: 8, validation: 2 },
  });
});
