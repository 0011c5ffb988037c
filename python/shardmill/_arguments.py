"""From Python values to the words of a command line.

Ranges and combinations are checked by the command. Only what a word would blur is refused here.
"""

from __future__ import annotations

import fcntl
import numbers
import os
import re
import reprlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, Callable, NoReturn, Optional, Union

from .errors import RefusedError

StrPath = Union[str, "os.PathLike[str]"]
Pixels = Union[int, str, tuple[int, int]]

# Both take a value and the name of its parameter. A form gives a word for each time that the flag is written.
Spelling = Callable[[Any, str], str]
Form = Callable[[Any, str], list[str]]
# By parameter: its flag, or None for bare arguments, and its form.
Flags = Mapping[str, tuple[Optional[str], Form]]

# Linux takes at most 128 KiB in one word, and may take no more in all, with the environment.
_MAX_COMMAND_BYTES = 64 * 1024
_STDOUT = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def _refuse(name: str, accepted: str, value: object) -> NoReturn:
    raise RefusedError(f"{name} must be {accepted}, not {reprlib.repr(value)}")


def _plain(value: Any) -> Any:
    """Unwraps a scalar of NumPy or PyTorch."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_list(value: object) -> bool:
    """A dict or a DataFrame would give its keys, so neither is one."""
    is_other = isinstance(value, (str, bytes, bytearray, os.PathLike, Mapping)) or getattr(value, "ndim", 1) != 1
    return isinstance(value, Iterable) and not is_other


def switch(value: Any, name: str) -> str:
    return str(value).lower() if isinstance(value, bool) else _refuse(name, "True or False", value)


def number(value: Any, name: str) -> str:
    if not _is_number(value):
        _refuse(name, "a number", value)
    if isinstance(value, numbers.Integral) or float(value).is_integer():
        return str(int(value))
    return format(Decimal(repr(float(value))), "f")  # not every flag reads an exponent


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        _refuse(name, "a str", value)
    try:
        # Node would put U+FFFD for any other byte, and so name another file.
        is_whole = "\0" not in os.fsencode(value).decode()
    except UnicodeError:
        is_whole = False
    # A member of a str Enum would be formatted as its name.
    return str.__str__(value) if is_whole else _refuse(name, "UTF-8 text with no NUL in it", value)


def number_or_text(value: Any, name: str) -> str:
    if isinstance(value, str):
        return text(value, name)
    return number(value, name) if _is_number(value) else _refuse(name, "a number or a str", value)


def path(value: Any, name: str) -> str:
    """A path object always names a file, though pathlib drops the `./` that would say so."""
    if not isinstance(value, os.PathLike):
        return text(value, name) if isinstance(value, str) else _refuse(name, "a str or a path", value)
    word = text(os.fsdecode(value), name)
    if re.match(r"(s3|hf|https?):/(?!/)", word):
        _refuse(name, "a str if it is a URL, since pathlib drops a slash", word)
    return f"./{word}" if word == "-" or word.startswith("pipe:") else word


def program(value: Any, name: str) -> str:
    """A path object is not looked up on the PATH."""
    word = path(value, name)
    return f"./{word}" if isinstance(value, os.PathLike) and "/" not in word else word


def _argument(value: Any, name: str) -> str:
    """What the user's own program gets. It may tell 1.0 from 1, as YAML and JSON do."""
    value = os.fsdecode(value) if isinstance(value, os.PathLike) else _plain(value)
    word = number_or_text(value, name)
    return f"{word}.0" if isinstance(value, float) and value.is_integer() else word


def pixels(value: Any, name: str) -> str:
    if isinstance(value, str) or _is_number(value):
        return number_or_text(value, name)
    sides = list(value) if _is_list(value) and not isinstance(value, Set) else []
    if len(sides) != 2:
        _refuse(name, "a number or (width, height)", value)
    return "x".join(number(_plain(side), f"each side of {name}") for side in sides)


def _items(value: Any, name: str) -> list[Any]:
    if not _is_list(value):
        return [value]
    items = [_plain(item) for item in value]
    if not items:
        # With the flag left out, the command would take everything, or its default.
        raise RefusedError(f"{name} is empty; give at least one, or None to do without it")
    # The order of a set changes from one run of Python to the next.
    return sorted(items, key=str) if isinstance(value, Set) else items


def one(spell: Spelling) -> Form:
    return lambda value, name: [spell(value, name)]


def each(spell: Spelling) -> Form:
    return lambda value, name: [spell(item, name) for item in _items(value, name)]


def joined(spell: Spelling) -> Form:
    """For a flag that splits its word at commas and spaces. A lone str is that word."""

    def form(value: Any, name: str) -> list[str]:
        if isinstance(value, str):
            return [text(value, name)]
        items = _items(value, name)
        if spell is pixels and len(items) == 2 and all(map(_is_number, items)):
            a, b = items
            _refuse(name, f"[({a}, {b})] for one size, or [({a}, {a}), ({b}, {b})] for two", value)
        words = [spell(item, name) for item in items]
        for word in words:
            if not re.fullmatch(r"[^,\s]+", word):
                _refuse(f"each of {name}", "one word, with no comma or space", word)
        return [",".join(words)]

    return form


def _pairs(value: Any, name: str, spell: Spelling) -> list[str]:
    if not isinstance(value, Mapping):
        _refuse(name, "a dict", value)
    for key in value:
        if "=" in text(key, f"each key of {name}"):
            _refuse(f"each key of {name}", 'a name with no "="', key)
    return [f"{text(key, name)}={spell(_plain(item), f'{name}[{key!r}]')}" for key, item in value.items()]


def pairs(value: Any, name: str) -> list[str]:
    return _pairs(value, name, _argument)


def shares(value: Any, name: str) -> list[str]:
    return [",".join(_pairs(value, name, number))]


def command_line(value: Any, name: str) -> list[str]:
    words = list(value) if _is_list(value) and not isinstance(value, Set) else []
    if not words:
        _refuse(name, 'a list of the program and its arguments, such as ["python", "encode.py"]', value)
    return [program(words[0], name), *(_argument(word, f"each word of {name}") for word in words[1:])]


def output(advice: str) -> Form:
    """For an output that may be stdout, which a function has no use for."""

    def form(value: Any, name: str) -> list[str]:
        word = path(value, name)
        if word in _STDOUT:
            raise RefusedError(f"a function cannot write to stdout; {advice}")
        return [word]

    return form


def require_inputs(**sources: object) -> None:
    """With none, the command would read stdin."""
    if all(source is None for source in sources.values()):
        raise RefusedError(f"there is nothing to read; give {' or '.join(sources)}")


def words_of(command: str, flags: Flags, values: Mapping[str, Any]) -> list[str]:
    """A value follows its flag's `=`, and bare arguments follow `--`, so that none is taken for a flag."""
    words = command.split()
    operands: list[str] = []
    for name, (flag, form) in flags.items():
        if values[name] is None:
            continue
        given = form(_plain(values[name]), name)
        if flag is None:
            operands = ["--", *given]
        else:
            words += [f"--{flag}={word}" for word in given]
    return words + operands


@contextmanager
def fitted(words: Sequence[str]) -> Iterator[tuple[Sequence[str], tuple[int, ...]]]:
    """Gives words that the system can start a program with, and the descriptors that it must inherit."""
    data = os.fsencode("\0".join(words) + "\0")
    if len(data) <= _MAX_COMMAND_BYTES:
        yield words, ()
        return
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        # In a process with a closed stdout, the file has that number, which the command's own stdout would take.
        fd = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)
    try:
        yield [f"--arguments-fd={fd}"], (fd,)
    finally:
        os.close(fd)
