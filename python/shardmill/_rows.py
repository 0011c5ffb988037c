"""The rows that `probe` and `shots` print when they have no output."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ._progress import ProgressOption
from ._run import start
from .errors import IncompleteError


class Rows(list[dict[str, Any]]):
    """A table's rows, as `pandas.DataFrame` takes them. `report` is the run's."""

    report: dict[str, Any]


def rows(words: Sequence[str], progress: ProgressOption = True) -> Rows:
    """Runs the command. If it is incomplete, the error has the rows that there are."""
    found = Rows()
    with start(words, progress) as running:
        # A killed run may end within a line.
        found.extend(json.loads(line) for line in running.stdout if line.endswith(b"\n"))
        try:
            found.report = running.finish()
        except IncompleteError as error:
            error.rows = list(found)
            raise
    return found
