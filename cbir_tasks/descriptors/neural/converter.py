"""A process that converts one model. It speaks in pickles, and ends if its owner does."""

import os
import pickle
import sys
import threading

from ...errors import CbirError

EXPORTABLE = {"TIMM_FUSED_ATTN": "0", "TRANSFORMERS_DISABLE_TORCH_CHECK": "1"}
"""Plain attention exports best, and the exporter cannot take transformers' checks of values."""


def main() -> None:
    parameters, found, folder = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_owner, daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The exporter prints.
    os.environ.update(EXPORTABLE)
    from .converting import convert

    fault: Exception | None = None
    try:
        convert(parameters, found, folder)
    except (CbirError, OSError) as error:
        fault = error
    with answers:
        pickle.dump(fault, answers)


def _end_with_owner() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
