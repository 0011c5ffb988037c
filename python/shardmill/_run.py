"""Runs the command, and turns its events and its end into a report or an error.

All of it happens in the caller's thread, so callbacks run there, and a notebook knows which cell is printing.
"""

from __future__ import annotations

import codecs
import contextlib
import fcntl
import io
import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

from . import _arguments, _runtime
from ._progress import ProgressOption, View
from .errors import IncompleteError, RefusedError

_CHUNK_BYTES = 1 << 20
_TAIL_CHARACTERS = 2000
# How often to ask whether the command has ended, since another process may keep its pipes open.
_POLL_MS = 100
# How long a run that we have stopped may clean up.
_STOP_SECONDS = 60
_MESSAGE_LINES = 30
_EXIT_REFUSED = 2


def _open_pipe(readers: contextlib.ExitStack, writers: contextlib.ExitStack) -> tuple[int, int]:
    ends = []
    for end, owner in zip(os.pipe(), (readers, writers)):
        # In a process with a closed stdin or stdout, a new pipe would take that number.
        ends.append(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3))
        owner.callback(os.close, ends[-1])
        os.close(end)
    os.set_blocking(ends[0], False)
    return ends[0], ends[1]


def _describe_end(code: int) -> str:
    if code >= 0:
        return f"shardmill ended with exit code {code}"
    return f"shardmill was ended by signal {-code} ({signal.strsignal(-code)})"


def _shorten(message: str) -> str:
    """Some commands give a line for each failure, and then their verdict."""
    lines = message.split("\n")
    if len(lines) > _MESSAGE_LINES + 2:
        lines[_MESSAGE_LINES:-1] = [f"({len(lines) - _MESSAGE_LINES - 1} more lines; the report has all)"]
    return "\n".join(lines)


class _Command(io.RawIOBase):
    """The command's process. Reading gives its stdout, and serves its other pipes meanwhile, so that none fills up."""

    def __init__(self, words: Sequence[str], view: View, readers: contextlib.ExitStack) -> None:
        self._view = view
        self._line = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stderr_tail = ""
        self._outcome: dict[str, Any] = {}
        self._stopped_at: float | None = None
        self._parent = os.getpid()
        with contextlib.ExitStack() as writers:
            self._stdout, stdout = _open_pipe(readers, writers)
            self._stderr, stderr = _open_pipe(readers, writers)
            self._events, events = _open_pipe(readers, writers)
            self._pipes = select.poll()
            for pipe in (self._stdout, self._stderr, self._events):
                self._pipes.register(pipe, select.POLLIN)
            self._open = {self._stdout, self._stderr, self._events}
            end = words.index("--") if "--" in words else len(words)
            words = [*words[:end], "--quiet", f"--events={events}", *words[end:]]
            words, inherited = writers.enter_context(_arguments.fitted(words))
            # It stays in our process group, so that a terminal's Ctrl-C also reaches a run in another thread.
            self._process = subprocess.Popen(
                [*_runtime.command(), *words],
                # Node resets a terminal's modes when it exits, whoever has set them since.
                stdin=subprocess.DEVNULL if os.isatty(0) else None,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[events, *inherited],
                env={**os.environ, "SHARDMILL_PARENT": str(self._parent)},
            )

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Gives 0 only once the command has ended and all that it wrote is read."""
        if os.getpid() != self._parent:
            raise RuntimeError("a fork cannot read its parent's run; call shardmill.samples() in each loader's worker")
        while self._open:
            if self._stopped_at is not None and time.monotonic() - self._stopped_at > _STOP_SECONDS:
                self._process.kill()
            has_ended = self._process.poll() is not None
            ready = [pipe for pipe, _ in self._pipes.poll(0 if has_ended else _POLL_MS)]
            if has_ended and not {self._stdout, self._events}.intersection(ready):
                # One read empties stderr, where a program that the command left behind could write for ever.
                if ready:
                    self._serve(self._stderr)
                break
            for pipe in ready:
                if pipe != self._stdout:
                    self._serve(pipe)
            if self._stdout in ready:
                count = os.readv(self._stdout, [buffer])
                if count > 0:
                    return count
                self._forget(self._stdout)
        self._process.wait()
        return 0

    def _forget(self, pipe: int) -> None:
        self._open.remove(pipe)
        self._pipes.unregister(pipe)

    def _serve(self, pipe: int) -> None:
        data = os.read(pipe, _CHUNK_BYTES)
        if not data:
            self._forget(pipe)
        elif self._stopped_at is not None:
            return
        elif pipe == self._stderr:
            text = self._decoder.decode(data)
            self._stderr_tail = (self._stderr_tail + text)[-_TAIL_CHARACTERS:]
            self._view.write(text)
        else:
            self._line += data
            if b"\n" in data:
                *lines, self._line = self._line.split(b"\n")
                self._handle([json.loads(line) for line in lines])

    def _handle(self, events: list[Any]) -> None:
        notices = [f"{event['message']}\n" for event in events if event["event"] == "notice"]
        if notices:
            self._view.write("".join(notices))
        for event in events:
            if event["event"] in ("report", "error"):
                self._outcome = event
            elif event.pop("event") == "progress":
                self._view.update(event)

    def _drain(self) -> None:
        buffer = bytearray(1 << 16)
        while self.readinto(buffer):
            pass

    def stop(self) -> None:
        """Lets the command clean up, unless we are interrupted again."""
        # A fork of this process has a copy of this object, but the run is not its own.
        if os.getpid() != self._parent or self._process.poll() is not None:
            return
        self._stopped_at = time.monotonic()
        try:
            # Not SIGINT: a terminal has sent one already, and a second ends the command before it has cleaned up.
            self._process.terminate()
            self._drain()
        finally:
            self._process.kill()
            self._process.wait()

    def finish(self, may_be_incomplete: bool) -> dict[str, Any]:
        """Waits for the end. Only a good report together with exit 0 is success."""
        self._drain()
        self._view.close()
        code = self._process.returncode
        report: dict[str, Any] | None = self._outcome.get("report")
        message: str = self._outcome.get("message", "")
        if report is None:
            message = message or f"{_describe_end(code)}, and gave no report\n{self._stderr_tail}".strip()
            raise RefusedError(message) if code == _EXIT_REFUSED else IncompleteError(message)
        if code != (0 if report["ok"] else 1):
            raise IncompleteError(f"{_describe_end(code)}\n{_shorten(message)}".strip(), report)
        if not report["ok"] and not may_be_incomplete:
            raise IncompleteError(_shorten(message) or _describe_end(code), report)
        # These return as a finished run does, so they say that the work is still to do.
        is_submission = not (report.get("slurm") or {}).get("hasEnded", True)
        if message and (report.get("dryRun") or is_submission):
            self._view.write(f"{message}\n")
        return report


class Running:
    """A command that runs. `stdout` ends early if it fails, so only `finish` says whether that was all."""

    def __init__(self, command: _Command, may_be_incomplete: bool) -> None:
        self.stdout = io.BufferedReader(command, 1 << 16)
        self._command = command
        self._may_be_incomplete = may_be_incomplete

    def finish(self) -> dict[str, Any]:
        """Passes over the rest of stdout, and gives the report or raises."""
        return self._command.finish(self._may_be_incomplete)


@contextlib.contextmanager
def start(words: Sequence[str], progress: ProgressOption = True) -> Iterator[Running]:
    """Starts the command, for a caller that reads its stdout. Leaving the block stops it, if it still runs."""
    with contextlib.ExitStack() as stack:
        view = stack.enter_context(contextlib.closing(View(progress)))
        command = _Command(words, view, stack)
        stack.callback(command.close)
        stack.callback(command.stop)
        # That a job is not complete is an answer of `status`, not its failure.
        yield Running(command, may_be_incomplete=words[0] == "status")


def run(words: Sequence[str], progress: ProgressOption = True) -> dict[str, Any]:
    """Runs the command with these words, which hold no --json, and gives its report."""
    with start(words, progress) as running:
        if running.stdout.read(1):
            raise RefusedError(f"{words[0]} would write its data to stdout, where it is lost; name a file as output")
        return running.finish()
