"""Reads v2.1 datasets, and the pictures of any version, with pyarrow and ffmpeg."""

import glob
import json

import numpy as np
import pyarrow.parquet as pq
from peer import decode, rows


def lines(root, name):
    return [json.loads(line) for line in open(f"{root}/meta/{name}.jsonl", encoding="utf-8")]


def read_v2(root):
    """Checks that each episode's files and statistics are its own. Gives the metadata, and the markers by camera."""
    info = json.load(open(f"{root}/meta/info.json"))
    episodes, stats = lines(root, "episodes"), lines(root, "episodes_stats")
    videos = decode(glob.glob(f"{root}/videos/*/*/*.mp4"))
    assert len(videos) == info["total_videos"]
    markers = {key: [] for key, feature in info["features"].items() if feature["dtype"] == "video"}
    for index, episode in enumerate(episodes):
        place = {"episode_chunk": index // info["chunks_size"], "episode_index": index}
        table = pq.read_table(f"{root}/" + info["data_path"].format(**place))
        assert table["episode_index"].to_pylist() == [index] * episode["length"]
        assert b'"List"' not in table.schema.metadata[b"huggingface"], "datasets 3 cannot read it"
        for key, feature in info["features"].items():
            if key in markers:
                times, shown = videos[f"{root}/" + info["video_path"].format(video_key=key, **place)]
                np.testing.assert_allclose(times, np.arange(episode["length"]) / info["fps"], atol=1e-5)
                markers[key] += shown
            elif feature["dtype"] not in ("image", "string"):
                values = np.array(table[key].to_pylist(), float).reshape(-1, feature["shape"][-1])
                own = stats[index]["stats"][key]
                assert list(own) == ["min", "max", "mean", "std", "count"] and own["count"] == [len(table)]
                for name in ("min", "max", "mean", "std"):
                    np.testing.assert_allclose(own[name], getattr(values, name)(0), atol=1e-9)
    return {"info": info, "episodes": episodes, "stats": stats, "tasks": lines(root, "tasks"), "markers": markers}


def same_rows(*roots):
    first, *others = (rows(root, "data") for root in roots)
    return all(other == first for other in others)
