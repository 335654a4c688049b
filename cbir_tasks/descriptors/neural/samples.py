"""The pictures and texts on which a conversion is calibrated and checked."""

import numpy as np

from ...kernels.arrays import Pixels
from ...sources.sample import photographs

TEXTS = [
    "dog",
    "a red bus",
    "a photo of an old church in the snow",
    "Two children play football on a beach at sunset, while a dog watches.",
    "close-up of woven linen",
    "an aerial view of fields, roads and a river",
    "a scanned page with the number 1984",
    "café crème with a slice of cake",
]


def sample_pictures() -> list[Pixels]:
    """Real photographs, in turn wide and tall. Each has another size, and none a model's own."""
    photos = enumerate(photographs().values())
    return [np.asarray(p.resize((397 + n, 263) if n % 2 else (211, 300 + n))) for n, p in photos]
