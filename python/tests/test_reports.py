"""Each function runs, and its report has the keys and types that `shardmill.reports` declares."""

from __future__ import annotations

import inspect
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest

import shardmill
from shardmill import reports

ROOT = Path(__file__).parents[2]
PEER = ROOT / ".tools/peers/bin/python"


def mismatches(value: Any, hint: Any, place: str) -> list[str]:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return []
    if origin is Union:
        return min((mismatches(value, part, place) for part in parts), key=len)
    if origin is list and isinstance(value, list):
        return [found for item in value for found in mismatches(item, parts[0], f"{place}[]")]
    if origin is dict and isinstance(value, dict):
        return [found for key, item in value.items() for found in mismatches(item, parts[1], f"{place}.{key}")]
    if hasattr(hint, "__required_keys__") and isinstance(value, dict):
        hints = get_type_hints(hint)
        return [
            *(f"{place}.{key} is missing" for key in hint.__required_keys__ - value.keys()),
            *(f"{place}.{key} is not declared" for key in value.keys() - hints.keys()),
            *(found for key in value if key in hints for found in mismatches(value[key], hints[key], f"{place}.{key}")),
        ]
    fits = value in parts if origin is Literal else type(value) is hint or (hint is float and type(value) is int)
    return [] if fits else [f"{place} is {value!r}, not {hint}"]


def call(name: str, *arguments: Any, **options: Any) -> Any:
    function = getattr(shardmill, name)
    try:
        report = function(*arguments, **options, progress=False)
    except shardmill.IncompleteError as error:
        report = error.report
    hint = getattr(reports, inspect.signature(function).return_annotation.rpartition(".")[2])
    assert mismatches(report, hint, name) == []
    return report


@pytest.fixture(autouse=True)
def _in_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_a_wrong_report_is_found() -> None:
    assert mismatches({"ok": 1, "jobIds": [2], "others": [], "more": 0}, reports.CancelReport, "r") == [
        "r.jobDir is missing",
        "r.more is not declared",
        "r.ok is 1, not <class 'bool'>",
        "r.jobIds[] is 2, not <class 'str'>",
    ]


def test_videos(videos: Path) -> None:
    assert call("clips", videos, output="c-%06d.tar", count=2, size=(32, 16))["clips"] == 3
    assert call("probe", videos, output="p.csv", for_="wan", plot="p.png")["summary"]["rows"] == 3
    assert call("shots", videos, output="s.csv")["ok"]
    assert call("preview", videos / "a.mp4", output="sheet.png")["output"] == str(Path("sheet.png").resolve())
    assert call("bench", videos / "a.mp4")["videos"] == 1
    assert call("doctor", cores=1)["cores"] == 1


def test_a_job_that_fails(videos: Path) -> None:
    (videos / "c.mp4").write_text("broken")
    assert call("frames", videos, output="frames")["items"]["failed"] == 1
    assert not call("status", "frames", plot="tasks.png")["ok"]
    assert not call("retry", "frames")["ok"]
    assert call("cancel", "frames")["jobIds"] == []


def test_shards(videos: Path) -> None:
    assert call("pack", videos, output="all.tar")["samples"] == 3
    assert call("cat", "all.tar", output="out/{split}-%06d.tar", split={"train": 0.9, "val": 0.1})["samples"] == 3
    assert call("cat", "all.tar", output="sent-%06d.tar", shards=2, slurm=True, dry_run=True)["slurm"]["scripts"]
    assert call("ls", "all.tar")["samples"] == 3
    assert call("index", "all.tar")["samples"] == 3
    assert call("verify", "all.tar")["samples"] == 3


def test_manifests() -> None:
    Path("m.jsonl").write_text('{"id": "a"}\n')
    outputs = {"manifest": "m.jsonl", "output": "out", "pattern": "{id}.txt"}
    assert call("audit", **outputs)["missing"]["count"] == 1
    assert call("fanout", ["cp", "{chunk_manifest}", "{output_dir}/a.txt"], workers=1, **outputs)["ok"]


@pytest.mark.skipif(not PEER.exists(), reason="needs pyarrow")
def test_datasets() -> None:
    code = "from peer import make; make('images', [3, 4]); make('more', [2, 3], 7)"
    subprocess.run([PEER, "-B", "-c", code], env={**os.environ, "PYTHONPATH": str(ROOT / "test/lerobot")}, check=True)
    assert call("lerobot_merge", ["images", "more"], output="both")["episodes"] == 4
    assert call("lerobot_select", "both", output="some/{split}", episodes=[0, 3], split={"a": 1, "b": 1})["ok"]
    assert call("lerobot_export", "both", to="v2.1", output="old")["episodes"] == 4
    assert call("lerobot_to_video", "images", output="video", codec="h264")["ok"]


def test_importing_loads_nothing_until_it_is_used() -> None:
    code = "import shardmill, sys; print([name for name in sys.modules if name.startswith('shardmill.')])"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=Path(shardmill.__file__).parents[1], text=True)
    assert found == "[]\n"
    assert all(getattr(shardmill, name) for name in shardmill.__all__)
    assert set(shardmill.__all__) <= set(dir(shardmill))
