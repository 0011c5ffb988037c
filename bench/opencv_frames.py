"""The OpenCV peer: opencv_frames.py read|grab|seek WORKERS NUMBER OUTPUT VIDEO...

One process per core takes videos from a shared queue, and streams each. "read" is the usual loop, which turns every
frame into BGR and keeps every NUMBERth. "grab" is OpenCV at its best: it converts only the frames that it keeps.
"seek" takes NUMBER evenly spread frames of one video, shared among the processes.
"""

import multiprocessing
import os
import sys

import cv2


def save(output, path, number, image):
    folder = os.path.join(output, os.path.splitext(os.path.basename(path))[0])
    if number == 0 or mode == "seek":
        os.makedirs(folder, exist_ok=True)
    cv2.imwrite(os.path.join(folder, f"{number:05d}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 95])


def stream(path):
    capture = cv2.VideoCapture(path)
    number = 0
    while capture.grab():
        if mode == "read" or number % step == 0:
            image = capture.retrieve()[1]
        if number % step == 0:
            save(output, path, number, image)
        number += 1


def seek(share):
    capture = cv2.VideoCapture(videos[0])
    last = capture.get(cv2.CAP_PROP_FRAME_COUNT) - 1
    for number in [int(i * last / (step - 1) + 0.5) for i in range(share, step, workers)]:
        capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        save(output, videos[0], number, capture.read()[1])


mode, workers, step, output, *videos = sys.argv[1:]
workers, step = int(workers), int(step)

if __name__ == "__main__":
    with multiprocessing.Pool(workers, cv2.setNumThreads, [1]) as pool:
        list(pool.imap_unordered(seek, range(workers)) if mode == "seek" else pool.imap_unordered(stream, videos))
