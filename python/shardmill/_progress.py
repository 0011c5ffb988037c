"""Shows a run's progress and messages."""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from typing import Any, Callable, TypedDict, Union


class _Counts(TypedDict):
    unit: str
    done: int
    failed: int


class Progress(_Counts, total=False):
    """How far a run has come. `done` includes what earlier runs finished, and `total` is absent while unknown."""

    total: int
    detail: str


# True is a tqdm bar if tqdm is installed, and False or None is no progress.
ProgressOption = Union[bool, Callable[[Progress], object], None]

_LOG_SECONDS = 30


def _find_tqdm() -> Any:
    try:
        with warnings.catch_warnings():
            # In a notebook without ipywidgets it warns, and then draws a good bar in text.
            warnings.filterwarnings("ignore", message="IProgress not found")
            return importlib.import_module("tqdm.auto").tqdm
    except ImportError:
        return None


class View:
    """Writes to `sys.stderr`, which a notebook shows, unlike the process's own stderr."""

    def __init__(self, progress: ProgressOption) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError(f"progress must be True, False or a function, not {progress!r}")
        self._callback = progress if callable(progress) else None
        self._tqdm: Any = _find_tqdm() if progress is True and sys.stderr else None
        self._bar: Any = None
        self._unit = ""

    def update(self, progress: Progress) -> None:
        if self._callback is not None:
            self._callback(progress)
        elif self._tqdm is not None:
            self._draw(progress)

    def _draw(self, progress: Progress) -> None:
        unit, failed, total = progress["unit"], progress["failed"], progress.get("total")
        count = progress["done"] + failed
        if unit != self._unit:
            self.close()
            # A notebook's stderr is no terminal either, but it is not the process's own.
            is_log = sys.stderr is sys.__stderr__ and not sys.stderr.isatty()
            pace = {"mininterval": _LOG_SECONDS} if is_log else {}
            # `initial` keeps the work of earlier runs out of the rate.
            self._bar = self._tqdm(total=total, initial=count, unit=f" {unit}", miniters=0, dynamic_ncols=True, **pace)
            self._unit = unit
        self._bar.total = total
        notes = [f"{failed} failed" if failed else "", progress.get("detail", "")]
        self._bar.set_postfix_str(", ".join(filter(None, notes)), refresh=False)
        self._bar.update(count - self._bar.n)

    def write(self, text: str) -> None:
        if sys.stderr is None:
            return
        # A closed stderr is no reason to stop a run.
        with contextlib.suppress(OSError, ValueError):
            if self._bar is None:
                sys.stderr.write(text)
            else:
                self._bar.write(text, file=sys.stderr, end="")
            sys.stderr.flush()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._unit = None, ""
