"""The entries that `fanout` hands to a program. src/fanout/run/handout.ts writes what this reads."""

from __future__ import annotations

import errno
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

_VARIABLE = "SHARDMILL_ENTRIES"
_VERSION = 1
_RECEIPT_BYTES = 8
_RULE = (
    "Write each path in its own turn of `for entry, path in shardmill.entries():`. "
    "To batch or read ahead, read {chunk_manifest} and write to {output_dir} instead."
)


def entries() -> Iterable[tuple[dict[str, Any], str]]:
    """Give each entry that `fanout` has for this worker, with a temporary path for its output.

    The file is renamed into place when the loop asks for the next entry, so never after a `break` or an exception
    that leaves the loop. One that the body catches is not seen here: remove the file before you go on.
    An entry for which nothing was written stays missing. A path is valid only in its own turn of the loop.

        for entry, path in shardmill.entries():
            np.save(path, model(entry["video"]))
    """
    if _VARIABLE not in os.environ:
        raise RuntimeError(
            f"shardmill.entries() works only under fanout, which sets {_VARIABLE}: "
            "shardmill fanout --manifest M --output-dir D -- python PROGRAM {chunk_manifest}"
        )
    handout = json.loads(os.environ[_VARIABLE])
    if handout["version"] != _VERSION:
        raise RuntimeError("this module and the shardmill that runs fanout do not match; install one version for both")
    return _Entries(handout)


class _Entries:
    """Not an iterator: a second loop over one would publish what the first had left unfinished."""

    def __init__(self, handout: dict[str, Any]) -> None:
        self._handout = handout
        self._is_used = False

    def __iter__(self) -> Iterator[tuple[dict[str, Any], str]]:
        if self._is_used:
            raise RuntimeError("shardmill.entries() can be looped over only once")
        self._is_used = True
        return _take_turns(self._handout)

    def __length_hint__(self) -> int:
        """`list`, `tuple` and `sorted` ask for this first, and a loop never does."""
        raise RuntimeError(f"shardmill.entries() cannot be collected. {_RULE}")


def _take_turns(handout: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """What a turn leaves behind is in fanout's scratch folder, and fanout removes it."""
    _refuse_loader()
    process = os.getpid()
    # A folder for each turn lets the file keep its name, and makes a write fail that comes too late.
    prefix = os.path.join(handout["scratch"], f"valid-for-one-turn-{os.urandom(6).hex()}-")
    written = skipped = 0
    fd = os.open(handout["receipts"], os.O_WRONLY | os.O_CREAT, 0o600)
    with open(fd, "wb") as receipts, open(handout["lines"], "rb") as lines, open(handout["names"], "rb") as names:
        for place, (line, name) in islice(enumerate(zip(lines, names)), handout["first"], None, handout["step"]):
            target = os.path.join(handout["outputs"], os.fsdecode(name[:-1]))
            folder = f"{prefix}{place}"
            path = os.path.join(folder, os.path.basename(target))
            os.mkdir(folder)
            yield json.loads(line), path
            _refuse_loader(process)
            if _is_written(path):
                _publish(path, target)
                receipt = os.lstat(target).st_ctime_ns.to_bytes(_RECEIPT_BYTES, "little")
                os.pwrite(receipts.fileno(), receipt, place * _RECEIPT_BYTES)
                written += 1
            else:
                print(f"shardmill.entries(): {target} was not written in its turn, and stays missing", file=sys.stderr)
                skipped += 1
            os.rmdir(folder)
    if skipped > 1 and not written:
        raise RuntimeError(f"none of {skipped} entries was written. {_RULE}")


def _refuse_loader(process: int | None = None) -> None:
    """A loader's thread or process asks for the next entry while the last is still being written."""
    threading = sys.modules.get("threading")
    multiprocessing = sys.modules.get("multiprocessing")
    if (
        process not in (None, os.getpid())
        or (threading and threading.current_thread() is not threading.main_thread())
        or (multiprocessing and multiprocessing.current_process().daemon)
    ):
        raise RuntimeError(f"shardmill.entries() must be read by the main thread, not by a loader's worker. {_RULE}")


def _is_written(path: str) -> bool:
    """Raises if what was written is not one finished file."""
    folder, name = os.path.split(path)
    found = os.listdir(folder)
    if not found:
        return False
    if found != [name]:
        raise RuntimeError(
            f"an entry has one output, {name}, but the program wrote {', '.join(sorted(found))}; "
            "write only to the path, and give fanout a --pattern with the extension that your writer uses"
        )
    written = os.lstat(path)
    if stat.S_ISDIR(written.st_mode):
        raise RuntimeError(f"an output is one file, but the program made {name} a folder; write it as a tar or a zip")
    if _is_open_for_writing(written):
        raise RuntimeError(f"{name} is still open, so it may be cut; close it (`del` a memmap) in the loop's body")
    return True


def _is_open_for_writing(file: os.stat_result) -> bool:
    """Only Linux tells. There, a descriptor's link has the mode that it was opened with."""
    with suppress(OSError), os.scandir("/proc/self/fd") as links:
        for link in links:
            with suppress(OSError):
                if link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR and os.path.samestat(link.stat(), file):
                    return True
    return False


def _publish(path: str, target: str) -> None:
    """fanout has made the target's folder."""
    try:
        os.replace(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        import hashlib
        import shutil

        # The folder is on another disk. The copy's name is always the same, so a rerun replaces one that a kill left.
        folder, name = os.path.split(target)
        copy = os.path.join(folder, f".{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.partial")
        shutil.copy(path, copy)
        os.replace(copy, target)
        os.remove(path)
