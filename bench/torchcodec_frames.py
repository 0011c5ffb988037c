"""The torchcodec peer: torchcodec_frames.py WORKERS STEP OUTPUT VIDEO...

One process per core takes videos from a shared queue, and writes every STEPth frame with torchvision. It prints its own
wall time, which leaves out the imports.
"""

import multiprocessing
import os
import sys
import time

import torch
from torchcodec.decoders import VideoDecoder
from torchvision.io import write_jpeg


def extract(path):
    folder = os.path.join(output, os.path.splitext(os.path.basename(path))[0])
    os.makedirs(folder)
    decoder = VideoDecoder(path, num_ffmpeg_threads=1)
    for number in range(0, len(decoder), int(step)):
        write_jpeg(decoder[number], os.path.join(folder, f"{number:05d}.jpg"), quality=95)


workers, step, output, *videos = sys.argv[1:]

if __name__ == "__main__":
    torch.set_num_threads(1)
    started = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(int(workers)) as pool:
        list(pool.imap_unordered(extract, videos))
    print(time.perf_counter() - started)
