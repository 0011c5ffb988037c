"""The samples of the archive that `cat` writes."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from ._progress import ProgressOption
from ._run import start
from .errors import IncompleteError

_BLOCK = 512
_END = bytes(_BLOCK)
_PAX_TYPES = b"xX"
_BASE_256 = 0x80


def samples(words: Sequence[str], progress: ProgressOption = True) -> Generator[dict[str, Any], None, None]:
    """Runs `cat` for as long as its samples are read."""
    with start([words[0], "--output=-", *words[1:]], progress) as running:
        try:
            yield from _group(_members(running.stdout.read))
        except EOFError:
            is_whole = False
        else:
            is_whole = True
        report = running.finish()
        if not is_whole:
            raise IncompleteError("cat did not write a whole archive", report)


def _group(members: Iterator[tuple[str, bytes]]) -> Iterator[dict[str, Any]]:
    """`cat` writes only members of samples, and never one key twice in a row, so a new key is a new sample.

    Only the next member or the archive's end shows that a sample has all its fields.
    """
    sample: dict[str, Any] = {}
    key = None
    for name, data in members:
        dot = name.index(".", name.rfind("/") + 1)
        if name[:dot] != key:
            if sample:
                yield sample
            key = name[:dot]
            sample = {"__key__": key}
        sample[name[dot + 1 :].lower()] = data
    if sample:
        yield sample


def _members(read: Callable[[int], bytes]) -> Iterator[tuple[str, bytes]]:
    """Raises EOFError if there is no end marker, as after a failure.

    `cat` has checked each header, and writes only files and PAX headers. `tarfile` is several times slower, keeps every
    header in memory, and takes an archive that is cut between members for whole.
    """
    pax: dict[bytes, bytes] = {}
    while (header := read(_BLOCK)) != _END:
        if len(header) < _BLOCK:
            raise EOFError
        if pax.get(b"size"):
            size = int(pax[b"size"])
        elif header[124] == _BASE_256:
            size = int.from_bytes(header[125:136], "big")
        else:
            size = int(b"0" + header[124:136].lstrip(b" ").partition(b"\0")[0].partition(b" ")[0], 8)
        data = read(size)
        if len(data) < size:
            raise EOFError
        read(-size % _BLOCK)
        if header[156] in _PAX_TYPES:
            pax = dict(_records(data))
            continue
        name = header[:100].partition(b"\0")[0]
        if header[345]:
            name = header[345:500].partition(b"\0")[0] + b"/" + name
        yield (pax.get(b"path") or name).decode("utf-8", "surrogateescape"), data
        pax = {}


def _records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each record of a PAX header is "LENGTH KEYWORD=VALUE" and a newline."""
    at = 0
    while at < len(data) and data[at]:
        space = data.index(b" ", at)
        at += int(data[at:space])
        keyword, _, value = data[space + 1 : at - 1].partition(b"=")
        yield keyword, value
