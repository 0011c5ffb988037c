"""Runs the module on this clone's command, and has the fixtures that several files need."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

import pytest

from shardmill import _runtime

COMMAND = [shutil.which("node") or "node", str(Path(__file__).parents[2] / "bin" / "shardmill.cjs")]


@pytest.fixture(autouse=True)
def command(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The words that start the command."""
    monkeypatch.setattr(_runtime, "command", lambda: list(COMMAND))
    return list(COMMAND)


@pytest.fixture(scope="session")
def _clip(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    source = ["-f", "lavfi", "-i", "testsrc2=size=64x48:rate=12:duration=1"]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *source, "-pix_fmt", "yuv420p", str(path)], check=True)
    return path


@pytest.fixture
def videos(_clip: Path, tmp_path: Path) -> Path:
    """`tmp_path / "videos"`, with a.mp4, b.mp4 and c.mp4: each 12 frames of 64x48, in one second."""
    folder = tmp_path / "videos"
    folder.mkdir()
    for name in "abc":
        shutil.copy(_clip, folder / f"{name}.mp4")
    return folder
