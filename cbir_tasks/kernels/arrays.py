"""The array types that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Pixels = NDArray[np.uint8]


def frozen(values: Array, dtype: type = np.float32) -> Array:
    """One array type for memory maps and plain arrays, so that each kernel compiles once."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
