"""From a patch's gradients to a code of 128 bits, with nothing to learn from the collection.

The roots of the histogram (Arandjelović and Zisserman, 2012) are taken apart into waves over
rows, columns and directions, which are nearly their principal components. The strongest waves are
evened out and mixed, and each bit is the sign of one mixture. The second 64 mixtures are the
mirror images of the first, so mirroring a patch exchanges the halves of its code.
"""

from functools import cache

import numpy as np

from ...kernels.arrays import Array
from .patches import CELLS, DIRECTIONS

_WAVES, _EVENING = 80, 0.8

# These were measured on photographs of scenes and objects, and vary little with the subject.
_MEANS = """
     73  51  42  49  65  57  56  64 127  75  47  47  58  52  56  84
    129  87  57  53  58  47  46  73  74  65  56  57  64  49  41  50
     81  55  47  58  75  64  57  64 171  89  51  53  66  59  59  93
    172  95  61  61  67  53  50  87  82  64  58  65  76  58  47  55
"""
"""Of the upper half of a patch, in thousandths. The lower half is its mirror image."""
_SPREADS = """
     95 169 147  63  56 125 100  40  93 157  94  52  31  76  72  35
     57 122  73  47  27  46  45  25  30 109  45  35  17  25  29  17
     62  64  83  38  29 115  74  36  45  73  52  30  20  79  56  29
     29  71  43  27  17  55  42  24  19  56  26  18  11  30  26  16
     41  37  48  26  18  86  45  25  30  46  39  23  15  70  37  21
     24  46  29  19  13  50  31  18  14  50  23  16  10  27  20  12
     20  18  34  19  13  58  32  19  16  22  23  15  10  49  24  15
     12  22  23  14  10  41  23  14   9  19  12   9   6  22  15   9
"""
"""The standard deviation of each wave, in thousandths."""


def encode(histograms: Array) -> Array:
    """`points x 2` uint64 from `points x CELLS x CELLS x DIRECTIONS`."""
    values = histograms.reshape(len(histograms), CELLS * CELLS * DIRECTIONS)
    roots = np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1e-12))
    mixtures, thresholds = _mixtures()
    return np.packbits(roots @ mixtures > thresholds, axis=1).view("<u8")


@cache
def _mixtures() -> tuple[Array, Array]:
    """A column of weights for each bit, and the value at which the bit is set half of the time."""
    cells = np.cos(np.outer(np.arange(CELLS), np.arange(CELLS) + 0.5) * np.pi / CELLS)
    angles = np.outer(np.arange(5), np.arange(DIRECTIONS)) * 2 * np.pi / DIRECTIONS
    waves: Array = np.kron(np.kron(cells, cells), np.r_[np.cos(angles), np.sin(angles[1:4])])
    waves = waves / np.linalg.norm(waves, axis=1, keepdims=True)
    spreads = np.array(_SPREADS.split(), float)
    strongest = np.argsort(-spreads, kind="stable")[:_WAVES]
    waves = waves[strongest] / spreads[strongest, None] ** _EVENING

    mirror = np.arange(128).reshape(CELLS, CELLS, -1)[::-1, :, -np.arange(DIRECTIONS)].ravel()
    kept = (waves * waves[:, mirror]).sum(axis=1) > 0
    random = np.random.RandomState(0)  # Unlike the newer generators, it may never change.
    even, odd = (part.T @ _rotation(random)[: len(part)] for part in (waves[kept], waves[~kept]))
    mixtures = np.c_[even + odd, even - odd]

    means = np.resize(np.array(_MEANS.split(), float), 128) / 1000
    means[64:] = means[mirror[64:]]
    return mixtures.astype(np.float32), (means @ mixtures).astype(np.float32)


def _rotation(random: np.random.RandomState) -> Array:
    rotation, triangle = np.linalg.qr(random.standard_normal((64, 64)))
    return np.asarray(rotation * np.sign(triangle.diagonal()))
