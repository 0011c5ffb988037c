"""The Python peer, once per core: webdataset_resize.py full|draft SHORT_SIDE FOLDER SHARD..."""

import io
import multiprocessing
import os
import sys

import webdataset
from PIL import Image

mode, short_side, folder, *shards = sys.argv[1:]


def resize(shard):
    with webdataset.TarWriter(os.path.join(folder, os.path.basename(shard)), encoder=False) as writer:
        for sample in webdataset.WebDataset([shard], shardshuffle=False):
            image = Image.open(io.BytesIO(sample["jpg"]))
            size = tuple(round(side * int(short_side) / min(image.size)) for side in image.size)
            if mode == "draft":
                image.draft("RGB", size)
            output = io.BytesIO()
            image.resize(size, Image.BICUBIC).save(output, "JPEG", quality=95)
            writer.write({**sample, "jpg": output.getvalue()})


with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    pool.map(resize, shards, chunksize=1)
