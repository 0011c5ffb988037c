"""A user's program. Each entry's "do" says how it misbehaves; "once" limits that to the first time."""

import argparse
import json
import os
import signal
import struct
import sys
import time
import zlib

# An .npz with codes = zeros((3, 2), "int16"). Importing NumPy or zipfile would be most of the time of each start.
ARRAY = (
    b"\x93NUMPY\x01\x00v\x00"
    + b"{'descr': '<i2', 'fortran_order': False, 'shape': (3, 2), }".ljust(117)
    + b"\n"
    + bytes(12)
)
FIELDS = struct.pack("<5H3I2H", 20, 0, 0, 0, 33, zlib.crc32(ARRAY), len(ARRAY), len(ARRAY), 9, 0)
MEMBER = b"PK\x03\x04" + FIELDS + b"codes.npy" + ARRAY
DIRECTORY = b"PK\x01\x02\x14\x00" + FIELDS + bytes(14) + b"codes.npy"
NPZ = MEMBER + DIRECTORY + b"PK\x05\x06" + struct.pack("<4H2IH", 0, 0, 1, 1, len(DIRECTORY), len(MEMBER), 0)

parser = argparse.ArgumentParser()
parser.add_argument("--jsonl_path")
parser.add_argument("--output_dir")
parser.add_argument("--chunk_id", type=int, default=0)
parser.add_argument("--total_chunks", type=int, default=1)
args = parser.parse_args()
device = os.environ["CUDA_VISIBLE_DEVICES"]


def note(**fields):
    with open("events.jsonl", "a") as events:
        events.write(json.dumps(fields) + "\n")


note(
    start=vars(args),
    device=device,
    at=time.time(),
    env={name: os.environ.get(name) for name in ("OMP_NUM_THREADS", "MASTER_ADDR", "MASTER_PORT", "EXTRA")},
)
print("loading the model")
if device == "broken" or "ALWAYS_FAIL" in os.environ:
    sys.exit("RuntimeError: no kernel image is available")

for line in open(args.jsonl_path).readlines()[args.chunk_id :: args.total_chunks]:
    entry = json.loads(line)
    path = os.path.join(args.output_dir, f"{entry['id']}.{os.environ.get('EXTENSION', 'npz')}")
    if os.path.exists(path):
        continue
    action = entry.get("do")
    if entry.get("once"):
        if os.path.exists(f"seen-{entry['id']}"):
            action = None
        open(f"seen-{entry['id']}", "w").close()
    if action == "raise":
        raise ValueError(f"cannot decode {entry['id']}")
    with open(path, "wb") as file:
        file.write(NPZ)
        if action:
            file.truncate(100)
    if action == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        import subprocess

        helper = subprocess.Popen(["sleep", "600"], start_new_session=entry.get("detach", False))
        note(pids=[os.getpid(), helper.pid])
        time.sleep(600)
    note(made=entry["id"])
