"""Words as queries: each class's name, or each caption, asks for the images that have it."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..errors import CbirError, OptionError
from ..files.columns import strings
from .groups import Groups
from .judgments import Images, Judgments
from .labels import COLUMN

CLASSES = "classes"
_PLACE = "{}"


@dataclass(frozen=True)
class Wording:
    """The options `text` and `prompt` of `cbir_tasks.evaluate`, which describes them."""

    text: str
    prompt: str

    def __post_init__(self) -> None:
        if self.text != CLASSES and not self.text.startswith(COLUMN):
            raise OptionError("text", f"must be {CLASSES} or {COLUMN}NAME, not {self.text!r}")
        if _PLACE not in self.prompt:
            raise OptionError(
                "prompt", f"needs {_PLACE} where the words go, as in 'a photo of {{}}'"
            )

    def queries(self, judged: Judgments, by_folder: bool) -> tuple[Images, Judgments]:
        """A query for each class, whose words stand where an image's path would."""
        if judged.gains is not None or not (count := len(judged.classes)):
            raise CbirError("Words need class names or captions, and these labels have none.")
        names = judged.classes.to_pylist()
        if self.text == CLASSES:
            names = [_spoken(name.rpartition("/")[2] if by_folder else name) for name in names]
            if not any(letter.isalpha() for name in names for letter in name):
                raise CbirError(f"The classes have no names to search by, only such as {names[0]}.")
        texts = strings(self.prompt.replace(_PLACE, name) for name in names)
        asking, each = np.ones(count, bool), np.arange(count)
        origin = f"have the query's {'class' if self.text == CLASSES else 'caption'}"
        topics = Groups.from_sorted(each, each, count)
        asked = Images(texts, pa.nulls(count, pa.binary(16)), asking)
        return asked, replace(judged, origin=origin, asking=asking, topics=topics, boxes=None)


def _spoken(name: str) -> str:
    """A class as people say it: `001.Black_footed_Albatross` has three words and no number."""
    return re.sub(r"^(\d+[._]|n\d{8}[-_ ])\s*(?=[^\W\d])", "", name).replace("_", " ")
