"""The OpenCV peer: opencv_frames.py WORKERS STEP OUTPUT VIDEO...

One process per core takes videos from a shared queue. It streams, and converts only the frames that it keeps, so it
is faster than the scripts that hold a whole video in memory.
"""

import multiprocessing
import os
import sys

import cv2


def extract(job):
    path, step, output = job
    cv2.setNumThreads(1)
    folder = os.path.join(output, os.path.splitext(os.path.basename(path))[0])
    os.makedirs(folder)
    capture = cv2.VideoCapture(path)
    number = 0
    while capture.grab():
        if number % step == 0:
            cv2.imwrite(os.path.join(folder, f"{number:05d}.jpg"), capture.retrieve()[1], [cv2.IMWRITE_JPEG_QUALITY, 95])
        number += 1


if __name__ == "__main__":
    workers, step, output, *videos = sys.argv[1:]
    with multiprocessing.Pool(int(workers)) as pool:
        list(pool.imap_unordered(extract, [(path, int(step), output) for path in videos]))
