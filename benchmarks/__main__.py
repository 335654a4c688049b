"""Run the benchmarks: `python -m benchmarks [WORD]...` runs those whose name has one of the words.

A benchmark is a function `bench_*(scratch)` in this folder that yields `harness.Row`s. They are
printed as docs/benchmarks.md has them, and any that miss their targets are told on standard error.
"""

import compileall
import importlib
import logging
import os
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", DO_NOT_TRACK="1", ORT_DISABLE_TELEMETRY="1")
    os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
    for name in ("PREFECT_API_URL", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # An installed package has its bytecode, whatever PYTHONDONTWRITEBYTECODE says.
    for package in ("cbir_tasks", "cli", "flows"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    logging.getLogger("cbir").setLevel(logging.ERROR)
    print("| Work | cbir | Peer or floor | Result |\n|---|---|---|---|")
    for file in sorted(Path(__file__).parent.glob("bench_*.py")):
        for name, bench in vars(importlib.import_module(f"benchmarks.{file.stem}")).items():
            wanted = any(word in f"{file.stem}.{name}" for word in sys.argv[1:] or [""])
            if name.startswith("bench_") and wanted:
                with tempfile.TemporaryDirectory(prefix="cbir-bench-") as scratch:
                    os.environ["CBIR_CACHE"] = f"{scratch}/cache"
                    for row in bench(Path(scratch)):
                        print(
                            f"| {row.work} | {row.ours} | {row.peer} | {row.result} |", flush=True
                        )
                        if row.target and not row.met:
                            print(f"Short of its target, {row.target}: {row.work}", file=sys.stderr)
