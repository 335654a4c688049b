import io
import pickle

import numpy as np
import pytest
import pytrec_eval
from hypothesis import assume, given
from hypothesis import strategies as st

from cbir_tasks.api.pipelines import checked_floors
from cbir_tasks.errors import CbirError
from cbir_tasks.evaluation.measures import BlockScores, depth_needed, parse_measures, score_block
from cbir_tasks.evaluation.relevance import NoRelevanceError
from tests.support.rankings import build_relevance, images, rank, score

TREC = {"mAP": "map", "R-precision": "Rprec", "MRR": "recip_rank", "nDCG": "ndcg"}
TREC_AT = {"P": "P", "R": "recall", "AP": "map_cut", "nDCG": "ndcg_cut", "Success": "success"}


def one_query(ranks, names):
    """The scores of the first of a class of images, with its classmates at these ranks."""
    paths = [f"a/{i}" for i in range(len(ranks) + 1)] + [f"x{i}" for i in range(20)]
    relevance = build_relevance("folder", images(paths))
    hits = np.array([0, len(ranks)]), np.array(ranks, np.int32), np.ones(len(ranks), np.float32)
    return score_block(parse_measures(names), relevance, 0, 1, *hits, True)


def check_against_trec_eval(relevance, vectors, qrels, k):
    rankings = rank(relevance, vectors)
    run = {
        str(query): {str(row): -float(place) for place, row in enumerate(ranking)}
        for query, ranking in zip(relevance.queries, rankings, strict=True)
    }
    assert set(run) == {query for query, judged in qrels.items() if any(judged.values())}
    asked = {*TREC.values(), "iprec_at_recall", *(f"{name}.{k}" for name in TREC_AT.values())}
    truth = pytrec_eval.RelevanceEvaluator(qrels, asked).evaluate(run)
    cut = {f"{ours}@{k}": f"{theirs}_{k}" for ours, theirs in TREC_AT.items()}
    for names in (cut, {"R-precision": "Rprec"}, TREC | cut):
        result = score("r", relevance, parse_measures(names), rankings)
        expected = [[truth[query][name] for name in names.values()] for query in run]
        np.testing.assert_allclose(result.values, expected, atol=1e-9)
        if k <= len(result.precision_at):
            mean = np.mean([row[f"P_{k}"] for row in truth.values()])
            assert result.precision_at[k - 1] == pytest.approx(mean)
    curves = [[row[f"iprec_at_recall_{i / 10:.2f}"] for i in range(11)] for row in truth.values()]
    np.testing.assert_allclose(result.precision_recall, np.mean(curves, axis=0), atol=1e-9)


def built(tmp_path_factory, text, count):
    file = tmp_path_factory.mktemp("truth") / "truth.txt"
    file.write_text(text)
    try:
        return build_relevance(file, images([f"{i:02}" for i in range(count)]))
    except NoRelevanceError:
        assume(False)


def test_values_worked_by_hand():
    names = ["mAP", "R-precision", "nDCG@5", "MAP@R", "F1@5", "AP@3", "ANMRR", "P@100"]
    anmrr = ((1 + 3 + 6 + 10) / 4 - 2.5) / (10 - 2.5)
    expected = [0.6528, 0.5, 0.5856, 0.4167, 4 / 9, 0.4167, anmrr, 0.04]
    assert one_query([1, 3, 6, 9], names).values[0] == pytest.approx(expected, abs=5e-5)


def test_anmrr_runs_from_best_to_worst():
    assert one_query([1, 2, 3], ["ANMRR"]).values[0] == 0
    assert one_query([7, 8, 20], ["ANMRR"]).values[0] == 1


def test_reciprocal_rank_with_a_cutoff():
    assert one_query([4, 5], ["MRR", "MRR@4", "MRR@3"]).values.tolist() == [[0.25, 0.25, 0]]


@given(
    # Few distinct positions make ties and duplicates; rare labels make classes of one.
    st.lists(st.tuples(st.sets(st.integers(0, 6), max_size=2), st.integers(0, 5)), max_size=40),
    st.integers(1, 60),
)
def test_labels_agree_with_trec_eval(tmp_path_factory, items, k):
    rows = [f"{i:02},{label}\n" for i, (labels, _) in enumerate(items) for label in labels]
    relevance = built(tmp_path_factory, "path,label\n" + "".join(rows), len(items))
    qrels = {
        str(i): {str(j): int(bool(a & b)) for j, (b, _) in enumerate(items) if i != j}
        for i, (a, _) in enumerate(items)
    }
    check_against_trec_eval(relevance, np.array([[x] for _, x in items]), qrels, k)


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 4), st.integers(0, 14)), st.integers(0, 3), min_size=1
    ),
    st.integers(1, 20),
)
def test_graded_qrels_agree_with_trec_eval(tmp_path_factory, grades, k):
    lines = [f"{query:02} 0 {image:02} {gain}\n" for (query, image), gain in grades.items()]
    qrels = {}
    for (query, image), gain in grades.items():
        if query != image:
            qrels.setdefault(str(query), {})[str(image)] = gain
    relevance = built(tmp_path_factory, "".join(lines), 15)
    check_against_trec_eval(relevance, np.arange(15)[:, None] * 7 % 5, qrels, k)


def test_measures_with_a_depth_need_no_more():
    relevance = build_relevance("folder", images([f"{int(i**0.5)}/{i:02}" for i in range(60)]))
    rankings = rank(relevance, np.random.default_rng(0).random((60, 2)))
    assert depth_needed(parse_measures(None), relevance) is None
    for name, depth in {"MAP@R": 12, "ANMRR": 24, "F1@3": 3}.items():
        assert depth_needed(parse_measures([name]), relevance) == depth
        cut = score("r", relevance, parse_measures([name]), rankings)
        full = score("r", relevance, parse_measures([name, "mAP"]), rankings)
        np.testing.assert_allclose(cut.values[:, 0], full.values[:, 0])
        np.testing.assert_allclose(cut.precision_at, full.precision_at[:depth])
        assert len(cut.precision_recall) == 0


def test_names_are_forgiving():
    measures = parse_measures(["p@5, MAP", "r_precision", "map@r", "NDCG@03", "mAP@7", "P@5"])
    assert [m.name for m in measures] == ["P@5", "mAP", "R-precision", "MAP@R", "nDCG@3", "AP@7"]
    assert pickle.loads(pickle.dumps(measures)) == measures


@pytest.mark.parametrize("name", ["P", "P@0", "P@-1", "P@k", "P@1.5", "P@99999999999"])
def test_a_bad_cutoff_is_explained(name):
    with pytest.raises(CbirError, match="as in P@10"):
        parse_measures([name])


@pytest.mark.parametrize("name", ["Recall@1", "recall @ 10", "RECALL", "recall_5", "mAP,Recall@k"])
def test_recall_is_refused_for_its_two_meanings_also_as_a_floor(name):
    for refusing in (parse_measures, lambda name: checked_floors({name: 0.5})):
        with pytest.raises(CbirError, match=r"R@k .* Success@k"):
            refusing(name)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(CbirError, match="Did you mean 'ANMRR'"):
        parse_measures(["ANMR"])


def test_scores_can_be_checkpointed():
    scores, file = one_query([1, 4], None), io.BytesIO()
    np.savez(file, **scores._asdict())
    file.seek(0)
    np.testing.assert_equal(BlockScores(**np.load(file)), scores)
