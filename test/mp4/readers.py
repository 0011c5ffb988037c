"""Prints the number that each frame of each file shows, in order and at random: readers.py READER,... FILE..."""

import json
import random
import sys

BITS = 10


def number(picture):
    height, width = picture.shape[:2]
    return sum(1 << bit for bit in range(BITS) if picture[height // 4, int((bit + 0.5) * width / BITS), 1] > 125)


def at_random(count, read):
    found = {place: read(place) for place in random.Random(count).sample(range(count), count)}
    return [found[place] for place in range(count)]


def torchcodec(path):
    from torchcodec.decoders import VideoDecoder

    found = {}
    for mode in "exact", "approximate":
        video = VideoDecoder(path, dimension_order="NHWC", seek_mode=mode, num_ffmpeg_threads=1)
        found[f"{mode}, in order"] = [number(picture) for picture in video[:].numpy()]
        found[f"{mode}, by rate" if mode == "approximate" else "at random"] = at_random(
            len(video), lambda place, video=video: number(video[place].numpy())
        )
    return found


def pyav(path):
    import av

    with av.open(path) as file:
        stream = file.streams.video[0]
        stream.thread_count = 1
        frames = [(frame.pts, number(frame.to_ndarray(format="rgb24"))) for frame in file.decode(stream)]

        def read(place):
            pts = frames[place][0]
            file.seek(pts, stream=stream)
            return number(next(frame for frame in file.decode(stream) if frame.pts >= pts).to_ndarray(format="rgb24"))

        return {"in order": [shown for _, shown in frames], "at random": at_random(stream.frames, read)}


def opencv(path):
    import cv2

    cv2.setNumThreads(1)
    video = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
    in_order = []
    while (picture := video.read()[1]) is not None:
        in_order.append(number(picture))

    def read(place):
        video.set(cv2.CAP_PROP_POS_FRAMES, place)
        picture = video.read()[1]
        return None if picture is None else number(picture)

    return {"in order": in_order, "by rate": at_random(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), read)}


readers = sys.argv[1].split(",")
found = [
    {f"{reader}: {way}": shown for reader in readers for way, shown in globals()[reader](path).items()}
    for path in sys.argv[2:]
]
print(json.dumps(found))
