"""fanout_peers.py work MANIFEST OUTPUT [CHUNK CHUNKS] | fill MANIFEST OUTPUT | shapes MANIFEST OUTPUT

"work" stands for a model: it sleeps while it loads, and for each entry. "shapes" is the usual audit loop.
"""

import json
import sys
import time

import numpy

mode, manifest, output, *share = sys.argv[1:]
entries = [json.loads(line) for line in open(manifest)]
if mode == "shapes":
    print(sum(numpy.load(f"{output}/{entry['id']}.npz")["codes"].shape[0] for entry in entries) / len(entries))
    sys.exit()
if share:
    size = len(entries) // int(share[1])
    entries = entries[int(share[0]) * size :][:size]
time.sleep(0.5 if mode == "work" else 0)
for entry in entries:
    time.sleep(entry.get("seconds", 0))
    numpy.savez(f"{output}/{entry['id']}.npz", codes=numpy.zeros((50 + entry["id"] % 100, 8), "int32"))
