"""`samples`, on archives that Python's tarfile wrote."""

from __future__ import annotations

import io
import os
import random
import tarfile
from pathlib import Path
from typing import Any

import pytest

from shardmill._samples import _group, _members, samples
from shardmill.errors import IncompleteError


def tar_of(members: list[tuple[str, bytes]], form: int = tarfile.PAX_FORMAT) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def made_up(count: int) -> tuple[list[tuple[str, bytes]], list[dict[str, Any]]]:
    chance = random.Random(0)
    members, expected = [], []
    for number in range(count):
        key = chance.choice(["", "./", "v1.2/", "é =\n", "\udcff", "long" * 30 + "/"]) + str(number)
        fields = chance.sample(["jpg", "seg.png", "TXT", "000.jpg"], chance.randint(1, 4))
        data = {field: chance.randbytes(chance.choice([0, 1, 511, 512, 513])) for field in fields}
        members += [(f"{key}.{field}", data[field]) for field in fields]
        expected.append({"__key__": key, **{field.lower(): data[field] for field in fields}})
    return members, expected


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_samples_are_those_of_the_archive(form: int, tmp_path: Path) -> None:
    members, expected = made_up(200)
    large = bytes(9 << 20)
    path = tmp_path / "in.tar"
    path.write_bytes(tar_of([("README", b"x"), *members, (".hidden.jpg", b"x"), ("z.bin", large)], form))
    assert list(samples(["cat", "--no-source", "--", str(path)], False)) == [*expected, {"__key__": "z", "bin": large}]


def test_no_cut_gives_a_part_of_a_sample() -> None:
    members, expected = made_up(8)
    archive = tar_of(members)
    for length in range(0, len(archive.rstrip(b"\0")), 128):
        found: list[dict[str, Any]] = []
        with pytest.raises(EOFError):
            found.extend(_group(_members(io.BytesIO(archive[:length]).read)))
        assert found == expected[: len(found)]
    assert len(found) >= 6


def test_a_failure_raises(tmp_path: Path) -> None:
    path = tmp_path / "in.tar"
    path.write_bytes(tar_of([("a.txt", b"a"), ("b.txt", b"b"), ("b.bin", bytes(5000))])[:4000])
    with pytest.raises(IncompleteError, match="cut short"):
        for sample in samples(["cat", "--", str(path)], False):
            assert sample["__key__"] == "a"


def test_leaving_the_loop_stops_the_run(tmp_path: Path) -> None:
    path = tmp_path / "in.tar"
    path.write_bytes(tar_of([(f"{i}.bin", bytes(1 << 20)) for i in range(20)]))
    for _ in samples(["cat", "--", str(path)], False):
        assert os.waitpid(-1, os.WNOHANG) == (0, 0)
        break
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


def test_a_fork_takes_nothing_from_its_parent(tmp_path: Path) -> None:
    path = tmp_path / "in.tar"
    members = [(f"{i}.bin", bytes([i]) * (1 << 18)) for i in range(8)]
    path.write_bytes(tar_of(members))
    found = samples(["cat", "--", str(path)], False)
    first = next(found)
    child = os.fork()
    if child == 0:
        try:
            next(found)
        except RuntimeError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert [sample["bin"] for sample in (first, *found)] == [data for _, data in members]
