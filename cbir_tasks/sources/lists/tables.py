"""Read a list's file: its entries, and the columns beside them."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import CbirError
from ...files.columns import strings
from ...files.headers import candidates
from ...files.names import to_text
from ...files.spellings import AmbiguityError
from ...files.tables import parse_table
from ...files.values import typed
from ..columns import MOST_COLUMNS, is_bulky, plain

_PLAIN_SUFFIXES = ".txt", ".lst", ".list"
"""Such a file has an entry on each line, unless it starts with a header."""


def parse_list(data: bytes, name: str) -> pa.Table:
    """A table whose `path` has the entries, and none of them blank."""
    if name.lower().endswith(_PLAIN_SUFFIXES) and b"\0" not in data:
        lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig", "surrogateescape"))
        entries = [to_text(line.strip().strip('"')) for line in lines if line.strip()]
        if not (entries and candidates(re.split(r"[,;\t]", entries[0]), "path")):
            return pa.table({"path": strings(each for each in entries if each[:2] != "# ")})
    table = parse_table(data, name, ["path"])
    if table.num_columns > MOST_COLUMNS:
        raise CbirError(f"{name} has over {MOST_COLUMNS} columns, which is the limit.")
    columns = {}
    for title, column in zip(table.column_names, table.columns, strict=True):
        if title != "path" and not data.startswith(b"PAR1"):
            with suppress(AmbiguityError):  # Conditions can still read it as text.
                column = typed(column)
        if not is_bulky(column.type):
            columns[title] = plain(column)
    return pa.table(columns).filter(pc.is_valid(table["path"]))
