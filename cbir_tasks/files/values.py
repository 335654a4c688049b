"""Read a column of a user's text as numbers, dates or truth values."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CbirError
from .columns import flags, nullable

# No leading zeros and not too many digits, so that 007 and long serial numbers stay text.
_TYPES = (
    (pa.int64(), r"-?(0|[1-9]\d{0,17})"),
    (pa.float64(), r"-?(0|[1-9]\d{0,14})?(\.\d+)?([eE][-+]?\d+)?"),
    (pa.bool_(), r"(?i)true|false"),
    (pa.date32(), r"\d{4}-\d\d-\d\d"),
    (pa.timestamp("us"), r"\d{4}-\d\d-\d\d([T ][\d:.]+)?"),
    (pa.timestamp("us", "UTC"), r"\d{4}-\d\d-\d\d[T ].+"),
)


def typed(values: pa.ChunkedArray, keep_text: bool = False) -> pa.ChunkedArray:
    """Text as numbers, truth values or dates, if every value is one."""
    if values.type not in (pa.string(), pa.large_string()):
        return values
    for kind, pattern in () if keep_text else _TYPES:
        if pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$"), min_count=0).as_py():
            with suppress(pa.ArrowInvalid):
                return values.cast(kind)
    return pa.chunked_array([pc.utf8_normalize(values.combine_chunks().cast(pa.string()), "NFC")])


def merged(
    earlier: pa.ChunkedArray | None, values: pa.ChunkedArray, lines: np.ndarray, name: str
) -> pa.ChunkedArray:
    """For each row, the value at its place in `lines`; or, where that is -1, its earlier one."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if earlier is None or not (kept := (lines < 0) & flags(earlier.is_valid())).any():
        return typed(values).take(nullable(lines))
    values = typed(values, keep_text=earlier.type == pa.string())
    try:
        tables = [pa.table({"value": column}) for column in (values, earlier)]
        both = pa.concat_tables(tables, promote_options="permissive")["value"]
    except pa.ArrowException:
        raise CbirError(
            f"The column {name} holds {earlier.type} in the store and {values.type} in the table. "
            f"Mend the table, or replace the column with --drop {name}."
        ) from None
    return both.take(nullable(np.where(kept, len(values) + np.arange(len(lines)), lines)))
