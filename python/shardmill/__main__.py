"""The `shardmill` command, which hands its process over to Node."""

from __future__ import annotations

import os
import sys

from . import _runtime


def _first_environment() -> dict[bytes, bytes]:
    """Under the C locale Python sets LC_CTYPE as it starts, and the user's programs would inherit that."""
    environment = dict(os.environb)
    try:
        with open("/proc/self/environ", "rb") as file:
            first = file.read().split(b"\0")
    except OSError:
        return environment
    environment.pop(b"LC_CTYPE", None)
    for pair in first:
        name, _, value = pair.partition(b"=")
        if name == b"LC_CTYPE":
            environment[name] = value
    return environment


def main() -> None:
    # Python ignores SIGPIPE and SIGXFSZ. That needs no undoing, since Node resets every signal as it starts.
    words = [*_runtime.command(), *sys.argv[1:]]
    try:
        os.execve(words[0], words, _first_environment())
    except OSError as error:
        print(f"shardmill: cannot start {words[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
