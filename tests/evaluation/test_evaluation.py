import json
import tempfile

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

import cbir_tasks as cbir
from benchmarks import baselines
from cbir_tasks.evaluation import blocks, job
from cbir_tasks.neighbors import exact
from tests.support.vectors import plain_order, vector_store

TOP = {"P@5": "P_5", "R@100": "recall_100", "nDCG@10": "ndcg_cut_10", "Success@1": "success_1"}
FULL = TOP | {"mAP": "map", "MRR": "recip_rank", "R-precision": "Rprec", "nDCG": "ndcg"}


def assert_agrees(evaluation, rankings, qrels, names):
    """The scores of each query are trec_eval's on these rankings."""
    run = {
        q: {path: float(-rank) for rank, path in enumerate(paths)} for q, paths in rankings.items()
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(run)
    rows = evaluation.per_query().to_pylist()
    assert {row["query"] for row in rows} == {query for query in qrels if qrels[query]}
    for row in rows:
        for ours, theirs in names.items():
            assert row[ours] == pytest.approx(expected[row["query"]][theirs], abs=1e-6), ours


def by_folder(paths):
    folder = {path: path.rpartition("/")[0] for path in paths}
    qrels = {q: {p: 1 for p in paths if p != q and folder[p] == folder[q]} for q in paths}
    return {query: relevant for query, relevant in qrels.items() if relevant}


def leave_one_out(vectors, paths):
    order = plain_order(vectors, vectors, paths)[1]
    return {paths[q]: [paths[row] for row in rows if row != q] for q, rows in enumerate(order)}


@settings(max_examples=25)
@given(st.integers(2, 150), st.integers(1, 40), st.integers(1, 30), st.integers(0, 99))
def test_measures_equal_trec_eval_with_ties_and_classes_of_one(count, classes, values, seed):
    random = np.random.default_rng(seed)
    vectors, labels = random.integers(0, values, (count, 3)), random.integers(0, classes, count)
    labels[1] = labels[0]
    with tempfile.TemporaryDirectory() as place, pytest.MonkeyPatch.context() as patch:
        # Tiny blocks, so that counts must add up across many.
        patch.setattr(exact, "_BLOCK_VALUES", 3 * 16 * (1 + seed % 6))
        patch.setattr(blocks, "_MOST_KEYS", 50 + 40 * seed)
        store, paths = vector_store(place, vectors, labels)
        for names in (TOP, FULL):
            evaluation = cbir.evaluate(store, measures=list(names))
            assert_agrees(evaluation, leave_one_out(vectors, paths), by_folder(paths), names)


def test_graded_qrels_and_trec_files(tmp_path):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 4))
    store, paths = vector_store(tmp_path / "store", vectors)
    qrels = {
        paths[q]: {
            paths[p]: int(random.integers(1, 4)) for p in random.choice(range(20, 60), 7, False)
        }
        for q in range(20)
    }
    lines = [f"{q} 0 {p} {gain}\n" for q in qrels for p, gain in qrels[q].items()]
    (tmp_path / "qrels").write_text("".join(lines))
    options = {"measures": list(FULL), "out": tmp_path / "out", "trec": 1000}
    evaluation = cbir.evaluate(store, tmp_path / "qrels", **options)
    with (tmp_path / "out/v.run").open() as run, (tmp_path / "out/qrels.txt").open() as judged:
        ranked = {
            q: sorted(r, key=r.get, reverse=True) for q, r in pytrec_eval.parse_run(run).items()
        }
        assert pytrec_eval.parse_qrel(judged) == qrels
    assert ranked == {
        q: ranking for q, ranking in leave_one_out(vectors, paths).items() if q in qrels
    }
    assert_agrees(evaluation, ranked, qrels, FULL)
    assert json.loads((tmp_path / "out/summary.json").read_text()) == evaluation.summary()


@pytest.mark.parametrize(
    ("gains", "tolerance"),
    [([0.5, 1, 2.25], 1e-6), ([0.001, 0.3, 0.7], 1e-6), ([1e-7, 1 / 3, 0.9, 4000.5], 5e-4)],
)
def test_trec_eval_gives_our_scores_from_fractional_gains(tmp_path, gains, tolerance):
    random = np.random.default_rng(0)
    store, paths = vector_store(tmp_path / "store", random.normal(size=(30, 4)))
    pairs = [(q, p) for q in range(8) for p in random.choice(range(8, 30), 4, False)]
    lines = [f"{paths[q]} 0 {paths[p]} {random.choice(gains):.7f}\n" for q, p in pairs]
    (tmp_path / "qrels").write_text("".join(lines))
    options = {"measures": list(FULL), "out": tmp_path / "out", "trec": 1000}
    evaluation = cbir.evaluate(store, tmp_path / "qrels", **options)
    with (tmp_path / "out/v.run").open() as run, (tmp_path / "out/qrels.txt").open() as judged:
        oracle = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(judged), {*FULL.values()})
        expected = oracle.evaluate(pytrec_eval.parse_run(run))
    assert len(expected) == 8
    for row in evaluation.per_query().to_pylist():
        theirs = [expected[row["query"]][name] for name in FULL.values()]
        assert [row[name] for name in FULL] == pytest.approx(theirs, abs=tolerance)


def test_a_split_equals_one_store_against_another(tmp_path):
    random = np.random.default_rng(0)
    vectors, labels = random.normal(size=(90, 4)), np.arange(90) % 5
    whole, paths = vector_store(tmp_path / "whole", vectors, labels)
    splits = ["query"] * 20 + ["gallery"] * 60 + ["ignore"] * 10
    rows = [f"{p},{label},{split}\n" for p, label, split in zip(paths, labels, splits, strict=True)]
    (tmp_path / "labels.csv").write_text("path,label,split\n" + "".join(rows))
    split = cbir.evaluate(whole, tmp_path / "labels.csv", measures=list(FULL))
    order = plain_order(vectors[:20], vectors[20:80], paths[20:80])[1] + 20
    rankings = {paths[q]: [paths[row] for row in order[q]] for q in range(20)}
    qrels = {
        paths[q]: {paths[p]: 1 for p in range(20, 80) if labels[p] == labels[q]} for q in range(20)
    }
    assert_agrees(split, rankings, qrels, FULL)

    cbir.import_vectors(vectors[:20], tmp_path / "queries", paths[:20], "v")
    cbir.import_vectors(vectors[20:80], tmp_path / "gallery", paths[20:80], "v")
    across = cbir.evaluate(tmp_path / "gallery", queries=tmp_path / "queries", measures=list(FULL))
    assert_agrees(across, rankings, qrels, FULL)


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize(
    "recipe", ["standard", "tiles-hausdorff", "tiles-assignment", "hu-hausdorff"]
)
def test_evaluation_ranks_as_queries_do(sample_store, recipe, rerank):
    paths = sample_store.table()["path"].to_pylist()
    found = sample_store.query(id=paths, k=len(paths), recipe=recipe, rerank=rerank)
    rankings = dict(
        zip(paths, np.reshape(found["path"].to_pylist(), (len(paths), -1)).tolist(), strict=True)
    )
    for names in (TOP, FULL):
        evaluation = cbir.evaluate(
            sample_store, recipes=recipe, rerank=rerank, measures=list(names)
        )
        assert_agrees(evaluation, rankings, by_folder(paths), names)


def test_reranking_beyond_the_shortlist_ranks_as_queries_do(tmp_path):
    random = np.random.default_rng(0)
    labels = np.arange(1500) % 4
    store, paths = vector_store(tmp_path, random.normal(size=(1500, 6)) + labels[:, None], labels)
    evaluation = cbir.evaluate(store, rerank=True, measures=list(FULL), sample=12)
    asked = evaluation.per_query()["query"].to_pylist()
    rankings = {q: store.query(id=q, k=1500, rerank=True)["path"].to_pylist() for q in asked}
    qrels = {q: {p: 1 for p in paths if p != q and p[0] == q[0]} for q in asked}
    assert_agrees(evaluation, rankings, qrels, FULL)
    assert any("12 queries" in note for note in evaluation.notes)


def test_large_blurred_classes_agree_with_float64(tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, 9000)
    vectors = (random.normal(size=(9000, 16)) + 0.3 * labels[:, None]).astype(np.float32)
    row = cbir.evaluate(
        vector_store(tmp_path, vectors, labels)[0], measures=["P@8", "P@20", "mAP"]
    )[0]
    expected = baselines.all_pairs(vectors.astype(float), labels)
    np.testing.assert_allclose([row["P@8"], row["P@20"], row["mAP"]], expected, atol=1e-5)


def test_an_interrupted_evaluation_resumes(tmp_path, monkeypatch):
    random = np.random.default_rng(1)
    store, _ = vector_store(tmp_path, random.normal(size=(640, 4)), np.arange(640) % 7)
    expected, scored = cbir.evaluate(store).summary(), []

    def score(scoring, block):
        if block.start >= 448 and "interrupted" not in scored:
            raise KeyboardInterrupt
        scored.append(block.start)
        return blocks.score(scoring, block)

    monkeypatch.setattr(job, "score", score)
    with pytest.raises(KeyboardInterrupt):
        cbir.evaluate(store)
    scored[:] = ["interrupted"]
    assert cbir.evaluate(store).summary() == expected
    assert 0 not in scored
    assert 576 in scored


def test_a_cache_too_small_for_one_view_still_evaluates(tmp_path, monkeypatch):
    monkeypatch.setenv("CBIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CBIR_CACHE_GB", "0")
    store, _ = vector_store(tmp_path / "store", np.arange(8.0)[:, None] // 4, np.arange(8) // 4)
    assert cbir.evaluate(store, rerank=True)[0]["mAP"] == 1
    assert not list((tmp_path / "cache/evaluations").iterdir())


def test_recipes_are_compared_on_the_images_that_all_have(sample, tmp_path):
    cbir.index(sample, tmp_path, "hu", workers=0)
    paths = cbir.open_store(tmp_path).table()["path"].to_pylist()[:50]
    cbir.import_vectors(np.eye(50), tmp_path, paths, "mine")
    evaluation = cbir.evaluate(tmp_path)
    assert [(row["recipe"], row["queries"]) for row in evaluation] == [("hu", 50), ("mine", 50)]
    assert any("not every recipe" in note for note in evaluation.notes)


def test_corel_gives_the_papers_expected_figures(data, tmp_path):
    cbir.index(data / "corel1k", tmp_path, ["tiles", "texture-shape", "standard"])
    found = [row["mAP"] for row in cbir.evaluate(tmp_path, "wang")]
    assert found[:2] == pytest.approx([0.461, 0.290], abs=0.002)
    assert found[2] > 0.66
    assert cbir.evaluate(tmp_path, "wang", "standard", rerank=True)[0]["mAP"] > 0.80
