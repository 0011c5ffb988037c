"""The Python peer: webdataset_shuffle.py OUTPUT SHARD..."""

import sys

import webdataset

output, *shards = sys.argv[1:]
with webdataset.TarWriter(output, encoder=False) as writer:
    for sample in webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000):
        writer.write(sample)
