"""The rows of `probe` and `shots`."""

from __future__ import annotations

from pathlib import Path

import pandas
import pytest

from shardmill._rows import rows
from shardmill.errors import IncompleteError, RefusedError


@pytest.mark.parametrize("name", ["probe", "shots"])
def test_rows_make_a_frame(name: str, videos: Path) -> None:
    found = rows([name, "--", str(videos)], False)
    assert list(pandas.DataFrame(found)["video"]) == [str(videos / f"{stem}.mp4") for stem in "abc"]
    assert found.report["ok"]


def test_an_incomplete_run_raises_with_its_rows(videos: Path) -> None:
    (videos / "b.mp4").write_text("no video")
    with pytest.raises(IncompleteError) as raised:
        rows(["shots", "--", str(videos)], False)
    assert [Path(row["video"]).stem for row in raised.value.rows] == ["a", "c"]


def test_a_refusal_raises(tmp_path: Path) -> None:
    with pytest.raises(RefusedError, match="no such file"):
        rows(["probe", "--", str(tmp_path / "absent")], False)
