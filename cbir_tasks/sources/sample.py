"""A small labelled collection, cut from the photographs that ship inside scikit-image."""

import io
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from ..files.storage import open_files

# Each is in the public domain or under CC0, by scikit-image's own notes.
_PHOTOGRAPHS = {
    "astronaut": "astronaut.png",
    "brick": "brick.png",
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "galaxies": "hubble_deep_field.jpg",
    "grass": "grass.png",
    "gravel": "gravel.png",
    "rocket": "rocket.jpg",
}
_CROPS = 21


def photographs() -> dict[str, Image.Image]:
    found = {}
    for name, file in _PHOTOGRAPHS.items():
        with (files("skimage") / "data" / file).open("rb") as stream:
            found[name] = Image.open(stream).convert("RGB")
    return found


def write_sample(folder: Path) -> None:
    """A class for each photograph: crops of it in varied light. Files already there are kept."""
    random = np.random.default_rng(0)
    for name, photo in photographs().items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(_CROPS):
            share, x, y, light = random.uniform([0.3, 0, 0, 0.7], [0.7, 1, 1, 1.3])
            width = share * min(photo.width, 1.5 * photo.height)
            left, top = x * (photo.width - width), y * (photo.height - width / 1.5)
            if not (target := folder / name / f"{number:02}.jpg").exists():
                crop = photo.resize((288, 192), box=(left, top, left + width, top + width / 1.5))
                lit, data = ImageEnhance.Brightness(crop).enhance(light), io.BytesIO()
                lit.save(data, "JPEG", quality=90)
                open_files(target.parent).write({target.name: data.getvalue()})
