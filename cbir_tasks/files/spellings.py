"""What the readers of numbers and dates share: missing values, and ways to fail."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from .columns import flags

NEVER_TEXT = r"N/A|n/a|NaN|NULL|null|<NA>|\\N|#N/A|#(?:DIV/0|NULL|NUM|REF|VALUE)!|#NAME\?"
"""What programs write for a missing value, and nobody means as a word."""
MISSING = rf"(?i){NEVER_TEXT}|n\.?a\.?|nat|none|nil|[-\x{{2013}}\x{{2014}}.?]*|0000\D00\D00[ 0:]*"
"""Among numbers or dates, also what could be a word: NA is Namibia's code, and Nan a name."""


class MisfitError(CbirError):
    """A value is not of the kind that its column was read as."""


class AmbiguityError(CbirError):
    """A value has two readings, and the others in its column do not decide between them."""


def spelled(texts: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Which texts match a regular expression from end to end."""
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def first_of(texts: pa.Array, chosen: np.ndarray) -> str:
    """The first of the chosen texts, quoted for a message."""
    return repr(texts[int(chosen.argmax())].as_py()[:60])
