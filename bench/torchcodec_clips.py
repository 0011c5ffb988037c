"""The torchcodec peer for clips: torchcodec_clips.py WORKERS MANIFEST OUTPUT

One process per core takes videos from a shared queue, opens each once, and writes its clips with webdataset's writer.
It prints its own wall time, which leaves out the imports.
"""

import collections
import csv
import multiprocessing
import os
import sys
import time

import torch
import webdataset
from torchcodec.decoders import VideoDecoder
from torchvision.io import encode_jpeg
from torchvision.transforms.v2 import functional

COUNT, SIDE = 16, 224


def work(queue, number):
    with webdataset.TarWriter(os.path.join(output, f"{number}.tar"), encoder=False) as writer:
        for path, rows in iter(queue.get, None):
            decoder = VideoDecoder(path, num_ffmpeg_threads=1)
            rate = decoder.metadata.average_fps
            for row in rows:
                first = round(float(row["start"]) * rate)
                last = min(len(decoder), round(float(row["end"]) * rate) if row["end"] else len(decoder)) - 1
                frames = decoder.get_frames_at(torch.linspace(first, last, COUNT).round().long().tolist()).data
                small = functional.center_crop(functional.resize(frames, SIDE), SIDE)
                images = {
                    f"{i:03d}.jpg": encode_jpeg(image, quality=95).numpy().tobytes() for i, image in enumerate(small)
                }
                writer.write({"__key__": row["key"], "txt": row["caption"].encode(), **images})


workers, manifest, output = sys.argv[1:]

if __name__ == "__main__":
    torch.set_num_threads(1)
    started = time.perf_counter()
    videos = collections.defaultdict(list)
    for row in csv.DictReader(open(manifest)):
        videos[row["video"]].append(row)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    processes = [context.Process(target=work, args=(queue, number)) for number in range(int(workers))]
    for process in processes:
        process.start()
    for item in [*videos.items(), *[None] * len(processes)]:
        queue.put(item)
    for process in processes:
        process.join()
    print(time.perf_counter() - started)
