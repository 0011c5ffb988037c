"""How a run's end, its messages and its interruption reach Python."""

from __future__ import annotations

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import pytest

from shardmill import _runtime
from shardmill._progress import Progress
from shardmill._run import run, start
from shardmill.errors import IncompleteError, RefusedError

# In a first run it finishes entry 1, then writes its own and the command's process ids, and waits for a SIGTERM.
WORKER = """
if [ -e pids ]; then echo again > "$2/$(tr -dc 0-9 < "$1").txt"; exit; fi
if grep -q 1 "$1"; then echo done > "$2/1.txt"; exit; fi
trap 'touch cleaned; exit 1' TERM
echo $$ $PPID > pids.tmp; mv pids.tmp pids; echo waiting
sleep 600 & wait
"""


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def fanout(script: str, entries: int = 2) -> list[str]:
    Path("m.jsonl").write_text("".join(f'{{"id": {i + 1}}}\n' for i in range(entries)))
    flags = ["--manifest=m.jsonl", "--output=out", "--pattern={id}.txt", "--workers=1", "--chunk-size=1"]
    return ["fanout", *flags, "--", "sh", "-c", script, "sh", "{chunk_manifest}", "{output_dir}"]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid: str) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def stand_in(monkeypatch: pytest.MonkeyPatch, code: str) -> None:
    """Runs `code` in place of the command, with `send` to write an event."""
    setup = "import json, os, sys\nevents = open(int(sys.argv[-1].split('=')[1]), 'w', 1)\n"
    setup += "def send(**event): print(json.dumps(event), file=events)\n"
    monkeypatch.setattr(_runtime, "command", lambda: [sys.executable, "-S", "-c", setup + code])


def test_a_thread_gets_the_report_and_the_progress(videos: Path, capfd: pytest.CaptureFixture[str]) -> None:
    seen: list[Progress] = []
    with ThreadPoolExecutor() as pool:
        report = pool.submit(run, ["frames", "--output=out", "--", "videos"], seen.append).result()
    assert report["items"]["done"] == 3
    assert seen[-1] == {"unit": "videos", "done": 3, "failed": 0, "total": 3}
    assert capfd.readouterr() == ("", "")


def test_a_failure_raises_and_its_status_does_not(videos: Path, capsys: pytest.CaptureFixture[str]) -> None:
    (videos / "b.mp4").write_text("no video")
    with pytest.raises(IncompleteError, match=r"2 of 3 videos done[\s\S]*b\.mp4") as caught:
        run(["frames", "videos", "--output=out"])
    bar = capsys.readouterr().err
    assert "3/3" in bar and "1 failed" in bar
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.report["items"]["failed"]) == (str(caught.value), 1)
    assert run(["status", "out"])["ok"] is False


def test_a_usage_error_is_refused(capfd: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(RefusedError, match="--outptu") as caught:
        run(["frames", "videos", "--outptu=out"])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_data_on_stdout_is_not_thrown_away(videos: Path) -> None:
    with pytest.raises(RefusedError, match="name a file as output"):
        run(["pack", "videos"], False)


def test_a_program_is_heard_and_inherits_nothing(capsys: pytest.CaptureFixture[str]) -> None:
    # Node itself keeps only the low numbers from its children.
    taken = [os.open(os.devnull, os.O_RDONLY) for _ in range(60)]
    try:
        run(fanout('ls /proc/$$/fd; echo "[$SHARDMILL_PARENT]"; seq 100 30000; echo done > "$2/1.txt"', 1), False)
    finally:
        for fd in taken:
            os.close(fd)
    lines = [line.partition("] ")[2] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["0", "1", "2", "[]", *map(str, range(100, 30001))]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("pass", "exit code 0, and gave no report"),
        ("events.write('{\"event\": \"rep'); sys.exit('out of memory')", "no report\nout of memory"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("send(event='report', report={'ok': True}); os.kill(os.getpid(), 11)", "signal 11"),
        ("send(event='report', report={'ok': False})", "exit code 0"),
        ("send(event='report', report={'ok': False}, message='bad\\n' * 999 + 'end'); sys.exit(1)", "969 more.*\nend$"),
    ],
)
def test_a_bad_end_is_no_success(monkeypatch: pytest.MonkeyPatch, code: str, message: str) -> None:
    stand_in(monkeypatch, code)
    with pytest.raises(IncompleteError, match=message):
        run(["frames"])


def test_no_pipe_fills_up(monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    big = "text = 'é' * 500_000; sys.stderr.buffer.write(text.encode()); sys.stdout.buffer.write(bytes(3_000_000))\n"
    stand_in(monkeypatch, big + "send(event='report', report={'ok': True, 'text': text})")
    before = os.listdir("/proc/self/fd")
    with start(["cat"]) as running:
        assert len(running.stdout.read()) == 3_000_000
        assert running.finish()["text"] == capsys.readouterr().err == "é" * 500_000
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize(
    ("more", "shown"),
    [({"dryRun": True}, "words\n"), ({"slurm": {"hasEnded": False}}, "words\n"), ({"slurm": {"hasEnded": True}}, "")],
)
def test_work_that_is_still_to_do_says_so(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str], more: dict[str, object], shown: str
) -> None:
    report = {"ok": True, **more}
    stand_in(monkeypatch, f"send(event='report', report={report}, message='words')")
    assert run(["frames"]) == report
    assert capsys.readouterr().err == shown


def test_a_good_run_says_what_found_no_partner(capsys: pytest.CaptureFixture[str]) -> None:
    for name, text in {"in/a.txt": "", "in/b.txt": "", "more/a.cls": "1", "list.txt": "typo"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    run(["pack", "in", "--output=in.tar"], progress=False)
    run(["cat", "in.tar", "--attach=more", "--exclude-keys=list.txt", "--output=out.tar"], progress=False)
    shown = capsys.readouterr().err
    assert "--exclude-keys that no sample has: 1, such as typo." in shown
    assert "no file in --attach: 1, such as b." in shown


def test_an_exception_in_the_callback_stops_the_run() -> None:
    def fail(progress: Progress) -> None:
        wait_for(Path("pids").exists)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run(fanout(WORKER), fail)
    assert Path("cleaned").exists()
    assert not any(map(is_running, Path("pids").read_text().split()))


def start_python(command: list[str], worker: str) -> subprocess.Popen[bytes]:
    code = """
import json, signal, sys
from shardmill import _run, _runtime
signal.signal(signal.SIGINT, signal.default_int_handler)
command, words = json.loads(sys.argv[1])
_runtime.command = lambda: command
try:
    _run.run(words, False)
except KeyboardInterrupt:
    sys.exit(42)
"""
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    words = [sys.executable, "-c", code, json.dumps([command, fanout(worker)])]
    python = subprocess.Popen(words, env=env, start_new_session=True)
    wait_for(lambda: Path("pids").exists() or python.poll() is not None)
    return python


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["terminal", "notebook"])
def test_ctrl_c_stops_cleanly(command: list[str], send: Callable[[int, int], None]) -> None:
    python = start_python(command, WORKER)
    send(python.pid, signal.SIGINT)
    assert python.wait() == 42
    assert Path("cleaned").exists()
    assert not any(map(is_running, Path("pids").read_text().split()))
    run(fanout(WORKER), False)
    assert [Path(f"out/{i}.txt").read_text() for i in (1, 2)] == ["done\n", "again\n"]


def test_a_second_ctrl_c_ends_a_run_that_is_slow_to_stop(command: list[str]) -> None:
    python = start_python(command, WORKER.replace("exit 1", "sleep 600"))
    python.send_signal(signal.SIGINT)
    wait_for(Path("cleaned").exists)
    python.send_signal(signal.SIGINT)
    assert python.wait() == 42
    wait_for(lambda: not any(map(is_running, Path("pids").read_text().split())))


def test_the_run_does_not_outlive_a_killed_python(command: list[str]) -> None:
    python = start_python(command, WORKER)
    python.kill()
    python.wait()
    wait_for(lambda: not any(map(is_running, Path("pids").read_text().split())))
    assert Path("cleaned").exists()
