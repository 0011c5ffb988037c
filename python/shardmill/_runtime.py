"""Where the wheels' Node, command and FFmpeg lie."""

from __future__ import annotations

import os
from importlib.util import find_spec

_PACKAGE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_package")


def command() -> list[str]:
    """The words that start the command. src/io/process/node-flags.ts reads the flag."""
    ffmpeg = find_spec("shardmill_ffmpeg")
    origin = ffmpeg.origin if ffmpeg else None
    libav = os.path.join(os.path.dirname(os.path.abspath(origin)), "node-av.node") if origin else ""
    return [
        os.path.join(_PACKAGE, "node"),
        f"--conditions=shardmill-wheel:{libav}",
        os.path.join(_PACKAGE, "bin", "shardmill.cjs"),
    ]
