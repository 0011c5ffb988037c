"""Runs each request as `python -c` would, in a fork of this process, so that slow imports are paid once.

A request is a line of JSON on stdin. The reply is one byte on stdout: 0 if the code succeeded.
"""

import gc
import importlib
import json
import os
import re
import sys
import traceback

ARROW = ["numpy", "pyarrow.parquet", "pyarrow.dataset"]
# What is loaded before the fork, by a word in the code.
PRELOADS = {
    "numpy": ["numpy"],
    "PIL": ["PIL.Image"],
    "pyarrow": ARROW,
    "peer": [*ARROW, "PIL.Image"],
    "webdataset": ["webdataset"],
}


class NoPandas:
    """pyarrow loads pandas if it can, which takes longer than all the rest."""

    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)


def preload(code):
    sys.meta_path.insert(0, NoPandas())
    for word, modules in PRELOADS.items():
        if re.search(rf"\b{word}\b", code):
            for module in modules:
                importlib.import_module(module)
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, NoPandas)]
    gc.freeze()


def run(code, args, cwd, env, stdout, stderr):
    """Gives the exit status."""
    for descriptor, file in enumerate([open(os.devnull), open(stdout, "w"), open(stderr, "w")]):
        os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["-c", *args]
    sys.path[0] = ""
    names = {"__name__": "__main__"}
    try:
        exec(compile(code, "<string>", "exec"), names)
        return 0
    except SystemExit as exit:
        return 1 if exit.code else 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        # Closes the files that the code left open.
        names.clear()
        gc.collect()
        sys.stdout.flush()
        sys.stderr.flush()


for line in sys.stdin.buffer:
    request = json.loads(line)
    preload(request["code"])
    child = os.fork()
    if child == 0:
        status = 1
        try:
            status = run(**request)
        finally:
            os._exit(status)
    os.write(1, b"\1" if os.waitpid(child, 0)[1] else b"\0")
