"""What a run raises."""

from __future__ import annotations

from typing import Any


class ShardmillError(Exception):
    """A run did not do all of its work."""


class RefusedError(ShardmillError):
    """The request was turned down before any work. The command exits with 2."""


class IncompleteError(ShardmillError):
    """Some of the work failed or is missing. Finished items are kept, and the same call does the rest.

    `report` is what the call would have returned, or None if the run ended before it had one.
    `rows` has those that `probe` or `shots` gave.
    """

    # Pickle calls this with the message alone, and then restores the attributes.
    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = report
        self.rows: list[dict[str, Any]] = []
