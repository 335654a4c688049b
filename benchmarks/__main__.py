"""Run the benchmarks: `python -m benchmarks [WORD]...` runs those whose name has one of the words.

A benchmark is a function `bench_*(scratch)` in this folder that yields `harness.Row`s. They are
printed as docs/benchmarks.md has them. Standard error tells how long each benchmark took and which
rows miss their targets. One that fails does not stop the others, but the exit status is then 1.
"""

import compileall
import importlib
import logging
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path


def benchmarks(words):
    for file in sorted(Path(__file__).parent.glob("bench_*.py")):
        module = importlib.import_module(f"benchmarks.{file.stem}")
        for name, bench in list(vars(module).items()):  # A warning adds a name to its module.
            full_name = f"{file.stem}.{name}"
            if name.startswith("bench_") and any(word in full_name for word in words or [""]):
                yield full_name, bench


def run(name, bench):
    """Print its rows, and return whether it ran to its end."""
    from .harness import check_threads

    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="cbir-bench-") as scratch:
        os.environ["CBIR_CACHE"] = f"{scratch}/cache"
        try:
            check_threads()
            for row in bench(Path(scratch)):
                print(f"| {row.work} | {row.ours} | {row.peer} | {row.result} |", flush=True)
                if row.target and not row.met:
                    print(f"Short of its target, {row.target}: {row.work}", file=sys.stderr)
        except Exception:
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            return False
    print(f"{name} took {time.monotonic() - start:.0f} s.", file=sys.stderr)
    return True


if __name__ == "__main__":
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", DO_NOT_TRACK="1", ORT_DISABLE_TELEMETRY="1")
    os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
    # The peers cannot connect with the years that mirrors of the model hub advise.
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"
    for variable in ("PREFECT_API_URL", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    # An installed package has its bytecode, whatever PYTHONDONTWRITEBYTECODE says.
    for package in ("cbir_tasks", "cli", "flows"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    logging.getLogger("cbir").setLevel(logging.ERROR)
    from .harness import machine  # It loads NumPy, which reads those variables.

    print(f"{machine()}\n\n| Work | cbir | Peer or floor | Result |\n|---|---|---|---|", flush=True)
    finished = [run(name, bench) for name, bench in benchmarks(sys.argv[1:])]
    sys.exit(not all(finished))
