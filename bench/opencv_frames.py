"""The OpenCV peer: opencv_frames.py read|grab WORKERS STEP OUTPUT VIDEO...

One process per core takes videos from a shared queue, and streams each. "read" is the usual loop, which turns every
frame into BGR. "grab" is OpenCV at its best: it converts only the frames that it keeps.
"""

import multiprocessing
import os
import sys

import cv2


def extract(job):
    mode, path, step, output = job
    cv2.setNumThreads(1)
    folder = os.path.join(output, os.path.splitext(os.path.basename(path))[0])
    os.makedirs(folder)
    capture = cv2.VideoCapture(path)
    number = 0
    while capture.grab():
        if mode == "read" or number % step == 0:
            image = capture.retrieve()[1]
        if number % step == 0:
            cv2.imwrite(os.path.join(folder, f"{number:05d}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 95])
        number += 1


if __name__ == "__main__":
    mode, workers, step, output, *videos = sys.argv[1:]
    with multiprocessing.Pool(int(workers)) as pool:
        list(pool.imap_unordered(extract, [(mode, path, int(step), output) for path in videos]))
