"""lerobot_shards.py FOLDER SHARDS EPISODES LENGTH [VIDEO]: makes shards with two cameras that both show VIDEO.

With no video it makes one image dataset, FOLDER itself, of 320x240 noise. With v2.1 for SHARDS it makes one
dataset of that format, and VIDEO is one episode.
"""

import io
import json
import os
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

folder, shards, episodes, length, *video = sys.argv[1:]
episodes, length, fps = int(episodes), int(length), 30
cameras = ["observation.images.front", "observation.images.wrist"]
random = np.random.default_rng(1)


def stats_of(values):
    found = {name: getattr(values, name)(0).tolist() for name in ("min", "max", "mean", "std")}
    return {
        **found,
        "count": [length],
        **{f"q{q:02d}": np.percentile(values, q, 0).tolist() for q in (1, 10, 50, 90, 99)},
    }


def picture():
    file = io.BytesIO()
    Image.fromarray(random.integers(0, 256, (240, 320, 3), np.uint8)).save(file, "png", compress_level=0)
    return {"bytes": file.getvalue(), "path": "frame.png"}


def path_in(root, name):
    os.makedirs(os.path.dirname(f"{root}/{name}"), exist_ok=True)
    return f"{root}/{name}"


def make(root):
    writer, listed = None, []
    for episode in range(episodes):
        frame = np.arange(length)
        numbers = {key: random.random((length, 14), np.float32) for key in ("observation.state", "action")}
        numbers.update(timestamp=np.float32(frame / fps), frame_index=frame, episode_index=frame * 0 + episode)
        numbers.update(index=frame + episode * length, task_index=frame * 0)
        columns = {
            key: pa.FixedSizeListArray.from_arrays(v.ravel(), 14) if v.ndim == 2 else v for key, v in numbers.items()
        }
        table = pa.table(columns | {key: [picture() for _ in frame] for key in cameras if not video})
        writer = writer or pq.ParquetWriter(path_in(root, "data/chunk-000/file-000.parquet"), table.schema)
        writer.write_table(table)
        row = {
            "episode_index": episode,
            "tasks": ["pick"],
            "length": length,
            "data/chunk_index": 0,
            "data/file_index": 0,
        }
        row.update(dataset_from_index=episode * length, dataset_to_index=(episode + 1) * length)
        times = {
            "chunk_index": 0,
            "file_index": 0,
            "from_timestamp": episode * length / fps,
            "to_timestamp": (episode + 1) * length / fps,
        }
        row.update({f"videos/{key}/{name}": value for key in cameras for name, value in times.items() if video})
        samples = {key: v.reshape(length, -1).astype(float) for key, v in numbers.items()} | {
            key: random.random((9, 3, 1, 1)) for key in cameras
        }
        row.update({f"stats/{key}/{name}": value for key, v in samples.items() for name, value in stats_of(v).items()})
        listed.append(row | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0})
    writer.close()
    pq.write_table(pa.Table.from_pylist(listed), path_in(root, "meta/episodes/chunk-000/file-000.parquet"))
    pq.write_table(
        pa.table({"task_index": [0], "task": ["pick"]}, metadata={"pandas": '{"index_columns":["task"]}'}),
        f"{root}/meta/tasks.parquet",
    )
    features = {
        key: {"dtype": "video" if video else "image", "shape": [480, 640, 3] if video else [240, 320, 3]}
        for key in cameras
    }
    features.update({key: {"dtype": str(v.dtype), "shape": [v.size // length]} for key, v in numbers.items()})
    totals = {"total_episodes": episodes, "total_frames": episodes * length, "total_tasks": 1}
    json.dump(
        {"codebase_version": "v3.0", "fps": fps, "features": features, **totals}, open(f"{root}/meta/info.json", "w")
    )
    json.dump({key: stats_of(v) for key, v in samples.items()}, open(f"{root}/meta/stats.json", "w"))
    for key in cameras if video else []:
        shutil.copy(video[0], path_in(root, f"videos/{key}/chunk-000/file-000.mp4"))


def make_old(root):
    """Takes a dataset apart into a file for each episode."""
    make(root)
    table, info = pq.read_table(f"{root}/data"), json.load(open(f"{root}/meta/info.json"))
    rows = pq.read_table(f"{root}/meta/episodes").to_pylist()
    shutil.rmtree(root)
    info.update(
        codebase_version="v2.1",
        chunks_size=1000,
        data_path="data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    )
    info.update(video_path="videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4")
    json.dump(info, open(path_in(root, "meta/info.json"), "w"))

    def stats(row):
        return {
            key: {name: row[f"stats/{key}/{name}"] for name in ("min", "max", "mean", "std", "count")}
            for key in info["features"]
        }

    for name, lines in {
        "tasks": [{"task_index": 0, "task": "pick"}],
        "episodes": [{key: row[key] for key in ("episode_index", "tasks", "length")} for row in rows],
        "episodes_stats": [{"episode_index": row["episode_index"], "stats": stats(row)} for row in rows],
    }.items():
        open(f"{root}/meta/{name}.jsonl", "w").writelines(json.dumps(line) + "\n" for line in lines)
    for episode in range(episodes):
        place = {"episode_chunk": episode // 1000, "episode_index": episode}
        pq.write_table(table.slice(episode * length, length), path_in(root, info["data_path"].format(**place)))
        for key in cameras:
            shutil.copy(video[0], path_in(root, info["video_path"].format(video_key=key, **place)))


if shards == "v2.1":
    make_old(folder)
elif video:
    make(f"{folder}/shard_0000")
    for number in range(1, int(shards)):
        shutil.copytree(f"{folder}/shard_0000", f"{folder}/shard_{number:04d}")
else:
    make(folder)
