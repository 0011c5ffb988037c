"""Values reach the command whole, or are refused."""

from __future__ import annotations

import enum
import json
import random
import shutil
import sys
import tarfile
from pathlib import Path
from typing import Any

import pandas
import pytest

import shardmill
from shardmill import RefusedError, _run


@pytest.fixture(autouse=True)
def _in_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unstarted(monkeypatch: pytest.MonkeyPatch) -> None:
    """A function gives its words, and starts nothing."""
    monkeypatch.setattr(_run, "run", lambda words, progress: list(words))


class Format(str, enum.Enum):
    PNG = "png"


@pytest.mark.usefixtures("unstarted")
@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"fsync": None}, []),
        ({"fsync": False}, ["--fsync=false"]),
        ({"start": 0, "end": "1:30"}, ["--start=0", "--end=1:30"]),
        ({"size": (64, 48), "crop": 32}, ["--size=64x48", "--crop=32"]),
        ({"buckets": [(832, 480), 256, "64x48"]}, ["--buckets=832x480,256,64x48"]),
        ({"frame_counts": range(33, 66, 16)}, ["--frame-counts=33,49,65"]),
        ({"max_size": 1e9}, ["--max-size=1000000000"]),
        ({"fps": 1e-7}, ["--fps=0.0000001"]),
        ({"count": pandas.Series([8]).max()}, ["--count=8"]),
        ({"shots": pandas.Series([True]).all()}, ["--shots=true"]),
        ({"for_": "wan", "format": Format.PNG}, ["--for=wan", "--format=png"]),
        ({"columns": {"video": 1, "label": ""}}, ["--column=video=1", "--column=label="]),
        ({"against": {"b", "c", "a"}}, ["--against=a", "--against=b", "--against=c"]),
        ({"filelist": [Path("./-"), Path("pipe:ls")]}, ["--filelist=./-", "--filelist=./pipe:ls"]),
        ({"ffmpeg": Path("./ffmpeg")}, ["--ffmpeg=./ffmpeg"]),
    ],
)
def test_words(options: dict[str, Any], flags: list[str]) -> None:
    assert shardmill.clips("v", output="o", **options) == ["clips", "--output=o", *flags, "--", "v"]


@pytest.mark.usefixtures("unstarted")
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cat", {"inputs": None}, "nothing to read; give inputs or filelist"),
        ("cat", {"inputs": []}, "inputs is empty"),
        ("cat", {"inputs": iter(())}, "inputs is empty"),
        ("cat", {"keys": []}, "keys is empty"),
        ("cat", {"inputs": pandas.Series(["a", None])}, "a str or a path"),
        ("cat", {"inputs": pandas.DataFrame({"path": ["a"]})}, "a str or a path"),
        ("cat", {"inputs": {"a": "b"}}, "a str or a path"),
        ("cat", {"inputs": b"a"}, "a str or a path"),
        ("cat", {"inputs": "a\0b"}, "no NUL"),
        ("cat", {"output": "\udcff.tar"}, "UTF-8"),
        ("cat", {"output": Path("s3://bucket/x.tar")}, "a str if it is a URL"),
        ("cat", {"output": None}, r"stdout.*shardmill\.samples"),
        ("frames", {"output": "-"}, "stdout"),
        ("frames", {"output": Path("/dev/stdout")}, "stdout"),
        ("probe", {"output": "-"}, "leave out output"),
        ("cat", {"count": True}, "count must be a number, not True"),
        ("cat", {"shuffle": True}, "shuffle must be a number or a str"),
        ("cat", {"size": (True, 4)}, "each side of size"),
        ("cat", {"size": (1, 2, 3)}, "width, height"),
        ("cat", {"overwrite": "no"}, "True or False"),
        ("cat", {"mem": 16 << 30}, "mem must be a str"),
        ("cat", {"fields": ["a b"]}, "one word"),
        ("cat", {"split": {"a=1,b": 2}}, "each key of split"),
        ("clips", {"buckets": (832, 480)}, r"\[\(832, 480\)\] for one size"),
    ],
)
def test_refusals(name: str, options: dict[str, Any], message: str) -> None:
    with pytest.raises(RefusedError, match=message):
        getattr(shardmill, name)(**{"inputs": "in", "output": "o.tar", **options})


@pytest.mark.usefixtures("unstarted")
def test_any_iterable_of_paths() -> None:
    for paths in (pandas.Series(["b", "a"], index=[5, 3]), (Path(name) for name in "ba"), ("b", "a")):
        assert shardmill.verify(paths) == ["verify", "--", "b", "a"]


def test_awkward_names(videos: Path) -> None:
    stems = ["--help", "-o", "a b", "a,b", "{1..2}", "{x", "a::b", "[ab]", "'q'", "é=$HOME"]
    for stem in stems:
        shutil.copy(videos / "a.mp4", f"{stem}.mp4")
    shardmill.frames([f"{stem}.mp4" for stem in stems], output="'--out, x'", count=1)
    assert sorted(path.parent.name for path in Path("'--out, x'").glob("*/*.jpg")) == sorted(stems)


@pytest.mark.parametrize("options", [{"inputs": ""}, {"inputs": ["videos", ""]}, {"output": ""}, {"logs_dir": ""}])
def test_empty_text_is_not_absent(videos: Path, options: dict[str, Any]) -> None:
    with pytest.raises(RefusedError, match="empty"):
        shardmill.frames(**{"inputs": videos, "output": "out", **options})


def test_fanout_gives_the_program_its_words() -> None:
    pick = random.Random(1)
    pieces = ["", "-", "--", "--help", "--slurm", "--events=3", " ", ",", "=", "'", '"', "\n", "\\", "$x", "é", "1.10"]
    words = pieces + ["".join(pick.choices(pieces, k=3)) for _ in range(100)]
    env = {f"WORD_{i}": word for i, word in enumerate(words)}
    Path("m.jsonl").write_text('{"id": "a"}\n')
    code = "import json, os, sys; json.dump([sys.argv[2:], dict(os.environ)], open(sys.argv[1] + '/a.json', 'w'))"
    command = [Path(sys.executable), "-c", code, "{output_dir}", *words, 7, 1.0, 1e-5]
    options: dict[str, Any] = {"manifest": "m.jsonl", "output": "out", "pattern": "{id}.json", "workers": 1}
    shardmill.fanout([*command, "{chunk_manifest}"], env=env, **options)
    seen_words, seen_env = json.loads(Path("out/a.json").read_text())
    assert seen_words[:-1] == [*words, "7", "1.0", "0.00001"]
    assert {name: seen_env[name] for name in env} == env
    with pytest.raises(RefusedError, match="a list of the program"):
        shardmill.fanout("python encode.py", **options)


def test_more_inputs_than_a_command_line_holds() -> None:
    Path("a.txt").write_text("a")
    name = "x" * 200 + ".tar"
    with tarfile.open(name, "w") as archive:
        archive.add("a.txt")
    assert shardmill.ls([name] * 400)["samples"] == 400
    # All are counted, and none need be opened.
    with pytest.raises(RefusedError, match="200000 were given"):
        _run.run(["pack", "--", *(f"videos/{i:020}.mp4" for i in range(200_000))])
