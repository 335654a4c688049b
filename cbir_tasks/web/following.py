"""Keep to a store's newest snapshot, with its views ready before any request sees it."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..api.store import Store
from ..errors import CbirError
from ..files.locations import redact


class Use(NamedTuple):
    recipe: str
    rerank: bool = False
    approximate: bool = False


class Follower:
    """A request reads `store` once, and so sees one whole snapshot."""

    def __init__(self, store: Store, tell: Callable[[str], None], interval: float = 2.0) -> None:
        self.store, self._tell, self._interval = store, tell, interval
        self.used: set[Use] = set()
        """The searches that have been asked for, whose needs are worth building ahead."""
        self._stopped = threading.Event()
        self._troubled = False

    def __enter__(self) -> Follower:
        _warm(self.store, ())
        # Loads the descriptors, or a model. Imported vectors have none.
        with suppress(CbirError):
            picture = np.random.default_rng(0).integers(0, 256, (256, 384, 3), np.uint8)
            self.store.query(picture, 1, recipe=self.store.recipes[0])
        threading.Thread(target=self._follow, name="cbir-follow", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def refresh(self) -> None:
        try:
            newest = self.store.latest()
            if newest is not self.store:
                _warm(newest, self.used.copy())
                self.store = newest
                self._tell(f"Now serving snapshot {newest.snapshot}, of {len(newest):,} images.")
        except Exception as error:  # Whatever the fault, the snapshot at hand still answers.
            if not self._troubled:
                self._tell(f"Staying at snapshot {self.store.snapshot}: {redact(str(error))}")
            self._troubled = True
        else:
            self._troubled = False

    def _follow(self) -> None:
        while not self._stopped.wait(self._interval):
            self.refresh()


def _warm(store: Store, used: Iterable[Use]) -> None:
    store.table(["content", *store.columns])
    if len(store) and any(each["text"] for each in store.describe_recipes()):
        with suppress(CbirError):  # A request for words will tell what they lack.
            store.query(text="a picture", k=1)
    prepared = store.info()["prepared"]
    for use in {Use(store.recipes[0], "rerank" in prepared, "recall" in prepared), *used}:
        if use.recipe in store.recipes:
            store.prepare(use.recipe, rerank=use.rerank, recall=0.9 if use.approximate else None)
