"""Split a distance into shares by descriptor and tile, which add up to it."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.arrays import Array
from ..views.view import View

SHARES = pa.list_(
    pa.struct([("descriptor", pa.string()), ("tile", pa.int32()), ("share", pa.float64())])
)


def explain(view: View, query: Array, rows: Array) -> list[list[dict[str, Any]]]:
    """The shares for each of these images, from a query's raw values. Tiles are the query's."""
    layout, explanations = view.raw.layout(), []
    for found in view.raw.read(rows):
        shares = view.scaling.explain(np.array([query, found]))
        explanations.append(
            [
                {"descriptor": label, "tile": tile, "share": share}
                for label, _, places in layout
                for tile, share in enumerate(shares[places].sum(axis=1).tolist())
            ]
        )
    return explanations
