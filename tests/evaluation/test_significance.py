import json

import numpy as np
import pytest
from scipy import stats

from cbir_tasks.evaluation.significance import estimate, holm
from tests.support.rankings import build_relevance, evaluate, images


def evaluation_of(paths, labels="folder"):
    gallery = images(paths)
    noise = np.random.default_rng(0).random((len(paths), 2))
    perfect = np.array([[ord(path[0])] for path in paths])
    vectors = {"perfect": perfect, "noise": noise, "twin": noise}
    return evaluate(build_relevance(labels, gallery), gallery, vectors, ["P@3", "mAP"])


@pytest.mark.parametrize("size", [1, 6])
def test_equal_clusters_give_the_t_test_on_their_means(size):
    values = np.random.default_rng(0).normal(0.2, 1, (12, size))
    test = stats.ttest_1samp(values.mean(axis=1), 0)
    found = estimate(values.ravel(), np.repeat(np.arange(12), size))
    assert found == pytest.approx((values.mean(), *test.confidence_interval(), test.pvalue))


def test_intervals_cover_the_truth_with_unequal_classes():
    random = np.random.default_rng(0)
    clusters = np.repeat(np.arange(10), [2, 3, 5, 5, 10, 10, 20, 30, 50, 100])
    draws = random.normal(size=(1000, 10))[:, clusters] + random.normal(size=(1000, len(clusters)))
    assert 0.92 < np.mean([estimate(draw, clusters).p > 0.05 for draw in draws]) < 0.99


def test_holm():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm(np.array([0.6, 0.7])).tolist() == [1, 1]


def test_means_over_queries_and_over_classes_are_apart():
    evaluation = evaluation_of(["a/1", "a/2", "b/1", "b/2", "b/3", "b/4"])
    row = evaluation[0]
    assert (row["recipe"], row["queries"], row["classes"]) == ("perfect", 6, 2)
    assert (row["P@3"], row["class_mean"]["P@3"]) == pytest.approx((7 / 9, 2 / 3))
    assert row["ci95"] == {"P@3": [0, 1], "mAP": [1, 1]}
    assert json.loads(json.dumps(evaluation.summary(), allow_nan=False)) == list(evaluation)
    assert evaluation.per_class()["queries"].to_pylist() == [2, 4] * 3
    first = {"recipe": "perfect", "query": "a/1", "class": "a", "relevant": 1}
    first |= {"protocol": "leave-one-out", "fitted": "nothing", "reranked": "no"}
    assert evaluation.per_query().to_pylist()[0] == first | {"P@3": 1 / 3, "mAP": 1}
    assert "perfect: P@3 0.7778, mAP 1.0000" in repr(evaluation)


def test_recipes_are_compared_in_pairs():
    evaluation = evaluation_of([f"{label}/{i}" for label in "abcdef" for i in range(5)])
    better, _, same = [row for row in evaluation.comparisons() if row["measure"] == "mAP"]
    by_class = np.reshape(evaluation.per_class()["mAP"].to_pylist(), (3, 6))
    assert better["p"] == pytest.approx(stats.ttest_rel(*by_class[:2]).pvalue)
    assert better["p_holm"] == pytest.approx(3 * better["p"])
    assert (same["difference"], same["p_holm"]) == (0, 1)


def test_one_class_has_no_intervals():
    evaluation = evaluation_of(["a/1", "a/2", "top"])
    assert (evaluation[0]["ci95"], evaluation.comparisons()) == (None, [])


def test_qrels_have_no_classes(tmp_path):
    (tmp_path / "qrels").write_text("a 0 b 1\nc 0 a 2\n")
    evaluation = evaluation_of(["a", "b", "c"], tmp_path / "qrels")
    assert (evaluation[0]["class_mean"], len(evaluation.per_class())) == (None, 0)
    assert evaluation[0]["ci95"]
