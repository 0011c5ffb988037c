"""`entries()` under the real fanout."""

from __future__ import annotations

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from shardmill._entries import entries

ROOT = Path(__file__).resolve().parents[2]
START = "import os, signal, sys, threading\nfrom pathlib import Path\nfrom shardmill._entries import entries\n"
LOOP = """
for entry, path in entries():
    with open("turns", "a") as turns:
        turns.write(f"{entry['id']}\\n")
    Path(path).write_text("half")
    if entry["id"] == 2 and os.path.exists("trouble"):
        exec(Path("trouble").read_text())
    Path(path).write_text(f"{entry['id']} {os.path.basename(path)}")
"""


@pytest.fixture(autouse=True)
def _project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("m").write_text("".join(f'{{"id": {i}}}\n' for i in range(4)))


def fanout(code: str, flags: str = "--workers 1", words: str = "") -> subprocess.CompletedProcess[str]:
    Path("program.py").write_text(START + code)
    command = ["node", str(ROOT / "bin/shardmill.cjs"), "fanout", "--manifest=m", "-o", "out", "--stagger=0"]
    pattern = [] if "--pattern" in flags else ["--pattern={id}.bin"]
    return subprocess.run(
        [*command, "--retries=0", *pattern, *flags.split(), "--", sys.executable, "program.py", *words.split()],
        env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
        check=False,
    )


def outputs() -> dict[str, str]:
    files = (path for path in Path("out").rglob("*") if path.is_file() and path.name != "missing_ids.txt")
    return {str(path.relative_to("out")): path.read_text() for path in files}


@pytest.mark.parametrize(("flags", "words"), [("", "{chunk_manifest}"), ("", ""), ("--keep-manifest", "")])
def test_each_entry_has_one_turn_in_every_mode(flags: str, words: str) -> None:
    lines = '\ufeff{"ID": 1, "id": "é/a b"}\r\n\n{"id": 12345678901234567890}\n{"id": 1.0}\n{"id": 1.0}\n'
    Path("m").write_bytes(gzip.compress(lines.encode()))
    assert fanout(LOOP, f"--workers 2 {flags}", words).returncode == 0
    ids = ["1.0", "12345678901234567890", "é/a b"]
    assert outputs() == {f"{name}.bin": f"{name} {name.split('/')[-1]}.bin" for name in ids}
    os.remove("out/1.0.bin")
    assert fanout(LOOP, f"--workers 2 {flags}", words).returncode == 0
    assert sorted(Path("turns").read_text().splitlines()) == ["1.0", *ids]


@pytest.mark.parametrize("trouble", ["raise ValueError", "sys.exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_a_crash_publishes_no_half_and_costs_no_finished_file(trouble: str) -> None:
    Path("trouble").write_text(trouble)
    assert fanout(LOOP, "--workers 1 --pattern={id}/x.bin").returncode == 1
    assert outputs() == {"0/x.bin": "0 x.bin", "1/x.bin": "1 x.bin"}
    assert Path("turns").read_text().split().count("0") == 1


def test_a_rerun_clears_what_a_kill_of_fanout_left() -> None:
    Path("trouble").write_text("os.kill(os.getppid(), signal.SIGKILL); os._exit(1)")
    assert fanout(LOOP).returncode == -9
    assert "half" not in outputs().values()
    assert [path.read_text() for path in Path().rglob("2.bin")] == ["half"]
    os.remove("trouble")
    assert fanout(LOOP).returncode == 0
    assert outputs() == {f"{i}.bin": f"{i} {i}.bin" for i in range(4)}
    assert not Path("out.partial").exists()


def test_continue_skips_an_entry_and_break_publishes_nothing() -> None:
    code = """
for entry, path in entries():
    if entry["id"] == 0: continue
    Path(path).write_text("x")
    if entry["id"] == 2: break
"""
    result = fanout(code)
    assert (result.returncode, outputs()) == (1, {"1.bin": "x"})
    assert "0.bin was not written" in result.stderr


def test_a_folder_on_another_disk() -> None:
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == os.stat(".").st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        os.mkdir("out")
        os.symlink(other, "out/far")
        assert fanout(LOOP, "--workers 1 --pattern=far/{id}.bin").returncode == 0
        assert {path.name: path.read_text() for path in Path(other).iterdir()} == {
            f"{i}.bin": f"{i} {i}.bin" for i in range(4)
        }


EACH = "for _, path in entries(): "
MISUSES = [
    ("list(entries())", "cannot be collected"),
    ("[pair for pair in entries()]", "none of 2 entries"),
    ("turns = iter(entries()); batch = next(turns), next(turns); open(batch[0][1], 'w')", "valid-for-one-turn"),
    ("import concurrent.futures as f; f.ThreadPoolExecutor().submit(next, iter(entries())).result()", "main thread"),
    ("import multiprocessing as m; m.current_process().daemon = True; next(iter(entries()))", "main thread"),
    ("once = entries()\nfor _, path in once: Path(path).write_text('x'); break\nfor _ in once: pass", "only once"),
    (EACH + "os.mkdir(path)", "a folder"),
    (EACH + "Path(path + '.npy').write_text('x')", "wrote 0.bin.npy"),
]
if sys.platform == "linux":
    MISUSES.append((EACH + "file = open(path, 'w'); file.write('x')", "still open"))


@pytest.mark.parametrize(("code", "message"), MISUSES)
def test_misuse_is_loud(code: str, message: str, monkeypatch: pytest.MonkeyPatch) -> None:
    Path("lines").write_text("{}\n{}\n")
    Path("names").write_text("0.bin\n1.bin\n")
    os.mkdir("out")
    files = {name: name for name in ("lines", "names", "receipts")}
    handout = {"version": 1, **files, "scratch": ".", "outputs": "out", "first": 0, "step": 1}
    monkeypatch.setenv("SHARDMILL_ENTRIES", json.dumps(handout))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    result = subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True, check=False)
    assert (result.returncode, os.listdir("out")) == (1, [])
    assert message in result.stderr.splitlines()[-1]


def test_outside_fanout() -> None:
    with pytest.raises(RuntimeError, match="only under fanout"):
        entries()
