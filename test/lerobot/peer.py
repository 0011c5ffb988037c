"""Reads and makes LeRobot datasets with pyarrow, numpy and ffmpeg, sharing no code with shardmill."""

import glob
import io
import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


class NoPandas:
    """pyarrow loads pandas if it can, which doubles the time of a call."""

    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)


sys.meta_path.insert(0, NoPandas())

FFMPEG = os.environ.get("SHARDMILL_FFMPEG", "ffmpeg")
BOOKKEEPING = {
    "timestamp": "float32",
    "frame_index": "int64",
    "episode_index": "int64",
    "index": "int64",
    "task_index": "int64",
}


def rows(root, folder):
    return [
        row for path in sorted(glob.glob(f"{root}/{folder}/*/*.parquet")) for row in pq.read_table(path).to_pylist()
    ]


def dump(root):
    """All of a dataset's values. Bytes become hex."""
    data = sorted(glob.glob(f"{root}/data/*/*.parquet"))
    schema = pq.read_schema(data[0])
    found = {
        "info": json.load(open(f"{root}/meta/info.json")),
        "stats": json.load(open(f"{root}/meta/stats.json")) if os.path.exists(f"{root}/meta/stats.json") else None,
        "tasks": pq.read_table(f"{root}/meta/tasks.parquet").to_pylist(),
        "taskIndex": json.loads(pq.read_schema(f"{root}/meta/tasks.parquet").metadata[b"pandas"])["index_columns"],
        "episodes": rows(root, "meta/episodes"),
        "rows": rows(root, "data"),
        "rowGroups": [pq.ParquetFile(path).num_row_groups for path in data],
        "types": {field.name: str(field.type) for field in schema},
        "hub": json.loads((schema.metadata or {}).get(b"huggingface", b"null")),
    }
    return json.loads(json.dumps(found, default=lambda value: value.hex() if isinstance(value, bytes) else str(value)))


def marker(picture):
    height, width = picture.shape[:2]
    bits = [picture[b // 4 * height // 4 + height // 8, b % 4 * width // 4 + width // 8].mean() > 127 for b in range(8)]
    return int("".join("1" if bit else "0" for bit in bits), 2)


def decode(paths):
    """By video, each frame's time and marker. One ffmpeg reads them all, since its start costs more than the work."""
    videos = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [FFMPEG, "-v", "error", "-copyts"]
        for path in paths:
            command += ["-threads", "1", "-i", path]
        for i in range(len(paths)):
            command += ["-map", f"{i}:v", "-c", "copy", "-f", "framecrc", f"{folder}/{i}.crc"]
            command += [
                "-map",
                f"{i}:v",
                "-vf",
                "scale=32:32",
                "-pix_fmt",
                "rgb24",
                "-f",
                "rawvideo",
                f"{folder}/{i}.rgb",
            ]
        if paths:
            subprocess.run(command, capture_output=True, check=True)
        for i, path in enumerate(paths):
            lines = open(f"{folder}/{i}.crc").read().splitlines()
            top, bottom = next(line for line in lines if line.startswith("#tb")).split()[-1].split("/")
            times = sorted(
                int(line.split(",")[2]) * int(top) / int(bottom) for line in lines if not line.startswith("#")
            )
            pictures = np.fromfile(f"{folder}/{i}.rgb", np.uint8).reshape(-1, 32, 32, 3)
            assert len(pictures) == len(times), (path, len(pictures), len(times))
            videos[path] = times, [marker(picture) for picture in pictures]
    return videos


def check_pictures(root):
    """Finds each row's picture as lerobot's loader does. Gives how many showed their row's frame id."""
    info = json.load(open(f"{root}/meta/info.json"))
    episodes = rows(root, "meta/episodes")
    videos = decode(glob.glob(f"{root}/videos/*/*/*.mp4"))
    count = 0
    for row in rows(root, "data"):
        for key, feature in info["features"].items():
            if feature["dtype"] == "image":
                shown = marker(np.array(Image.open(io.BytesIO(row[key]["bytes"])).convert("RGB")))
            elif feature["dtype"] == "video":
                own = {
                    name: episodes[row["episode_index"]][f"videos/{key}/{name}"]
                    for name in ("chunk_index", "file_index", "from_timestamp")
                }
                path = (
                    root
                    + "/"
                    + info["video_path"].format(
                        video_key=key, chunk_index=own["chunk_index"], file_index=own["file_index"]
                    )
                )
                times, markers = videos[path]
                wanted = own["from_timestamp"] + row["timestamp"]
                frame = round(wanted * info["fps"])
                assert abs(np.float32(times[frame]) - np.float32(wanted)) < 1e-4, (path, wanted, times[frame])
                shown = markers[frame]
            else:
                continue
            assert shown == row["observation.state"][0] % 256, (key, row["index"], shown)
            count += 1
    return count


def quantile(values, share):
    """lerobot's rule, over one dimension."""
    counts, edges = (
        np.histogram(values, 5000, (values.min() - 1e-10, values.max() + 1e-10)) if np.ptp(values) else (None, None)
    )
    if counts is None:
        return values[0]
    totals = np.cumsum(counts)
    at = int(np.searchsorted(totals, share * len(values)))
    return (
        edges[0]
        if at == 0
        else edges[at] + (edges[at + 1] - edges[at]) * (share * len(values) - totals[at - 1]) / counts[at]
    )


def numeric_stats(root):
    info, data, stats = json.load(open(f"{root}/meta/info.json")), rows(root, "data"), {}
    for key, feature in info["features"].items():
        if feature["dtype"] not in ("image", "video", "string"):
            values = np.array([row[key] for row in data], float).reshape(-1, feature["shape"][-1])
            stats[key] = {name: getattr(values, name)(0).tolist() for name in ("min", "max", "mean", "std")}
            stats[key]["count"] = [len(data)]
            for percent in (1, 10, 50, 90, 99):
                stats[key][f"q{percent:02d}"] = [quantile(column, percent / 100) for column in values.T]
    return stats


def write(path, table, **options):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(table, path, **options)


def edit(path, change):
    """`change` takes a parquet file's table and gives another."""
    write(path, change(pq.read_table(path)))


def replace(path, column, change):
    """`change` takes a column's values and gives others."""
    edit(
        path,
        lambda t: t.set_column(
            t.schema.get_field_index(column), t.field(column), pa.array(change(t[column].to_pylist()), t[column].type)
        ),
    )


def draw(frame_id, side):
    picture = np.full((side, side, 3), 40 + frame_id * 37 % 160, np.uint8)
    for b in range(8):
        picture[b // 4 * side // 4 :][: side // 4, b % 4 * side // 4 :][:, : side // 4] = 255 * (
            frame_id >> (7 - b) & 1
        )
    return picture


def make(root, lengths, first_id=0, encoding=None, fps=30, side=64):
    """A bare dataset with one camera: no statistics, no footer keys, one row group. With no encoding it has images."""
    episode = np.repeat(np.arange(len(lengths)), lengths)
    ends = np.cumsum(lengths)
    index = np.arange(ends[-1])
    frame = index - (ends - lengths)[episode]
    pictures = [draw((first_id + int(i)) % 256, side) for i in index]
    data = {"observation.state": pa.array([[first_id + i, i % 7] for i in index], pa.list_(pa.float32()))}
    data.update(
        timestamp=np.float32(frame / fps), frame_index=frame, episode_index=episode, index=index, task_index=episode * 0
    )
    zeros = np.zeros(len(lengths), int)
    listed = {
        "episode_index": np.arange(len(lengths)),
        "length": lengths,
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
    }
    listed.update({"data/chunk_index": zeros, "data/file_index": zeros})
    if encoding is None:
        files = [io.BytesIO() for _ in pictures]
        for picture, file in zip(pictures, files):
            Image.fromarray(picture).save(file, "png")
        data["eye"] = [{"bytes": file.getvalue(), "path": "frame.png"} for file in files]
    else:
        os.makedirs(f"{root}/videos/eye/chunk-000")
        source = f"-v error -f rawvideo -pix_fmt rgb24 -s {side}x{side} -r {fps} -i - {encoding}".split()
        subprocess.run(
            [FFMPEG, *source, f"{root}/videos/eye/chunk-000/file-000.mp4"],
            input=np.array(pictures).tobytes(),
            check=True,
        )
        listed.update({"videos/eye/chunk_index": zeros, "videos/eye/file_index": zeros})
        listed.update({"videos/eye/from_timestamp": (ends - lengths) / fps, "videos/eye/to_timestamp": ends / fps})
    write(f"{root}/data/chunk-000/file-000.parquet", pa.table(data))
    write(f"{root}/meta/episodes/chunk-000/file-000.parquet", pa.table(listed))
    write(
        f"{root}/meta/tasks.parquet",
        pa.table({"task_index": [0], "task": ["wave"]}, metadata={"pandas": '{"index_columns":["task"],"columns":[]}'}),
    )
    features = {"eye": {"dtype": "image" if encoding is None else "video", "shape": [side, side, 3], "names": None}}
    features["observation.state"] = {"dtype": "float32", "shape": [2], "names": None}
    features.update({key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in BOOKKEEPING.items()})
    totals = {"total_episodes": len(lengths), "total_frames": len(index), "total_tasks": 1}
    json.dump(
        {"codebase_version": "v3.0", "fps": fps, "features": features, **totals}, open(f"{root}/meta/info.json", "w")
    )
