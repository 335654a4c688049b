"""A server has all that its clients use ready before it takes up a new snapshot."""

import numpy as np
import pytest

import cbir_tasks as cbir
from cbir_tasks.files import cache
from cbir_tasks.web.following import Follower, Use
from tests.support.vectors import vector_store


def test_no_request_waits_for_a_view_lists_or_a_graph(tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(4300, 4))
    store, paths = vector_store(tmp_path, vectors[:-1])
    follower = Follower(store, print)
    follower.used.add(Use("v", rerank=True, approximate=True))
    cbir.import_vectors(vectors[-1:], tmp_path, ["new"], "v", append=True)
    follower.refresh()
    monkeypatch.setattr(cache, "_add", lambda entry, _: pytest.fail(f"It built {entry.name}."))
    assert len(follower.store) == 4300
    assert len(follower.store.query(id=[paths[0], "new"], rerank=True, recall=0.8)) == 20
