import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import DescrStatsW

from leafwise.leaf_errors.classes import BEYOND, class_of
from leafwise.leaf_errors.scores import deviations, scores
from leafwise.leaf_errors.statistics import compare_folds, holm


def answers(*rows):
    """Each row is true offsets, predicted offsets, and whether A and B count."""
    values = [
        (int(class_of(np.array(true))), int(class_of(np.array(found))), *counted) for true, found, counted in rows
    ]
    return pd.DataFrame(values, columns=["label", "predicted", "counted_a", "counted_b"])


BOTH, ONLY_A, NEITHER = (True, True), (True, False), (False, False)


def test_accuracy_is_reported_with_and_without_hidden_leaves():
    figures = scores(
        answers(((1, 2), (1, 2), BOTH), ((1, 2), (1, 3), BOTH), ((1, 2), (1, -4), ONLY_A), ((0, 0), (5, 5), NEITHER))
    )
    assert (figures["accuracy"], figures["samples"], figures["all_accuracy"]) == (2 / 3, 3, 1 / 4)


def test_an_answer_of_beyond_is_wrong():
    table = answers(((0, 0), (9, 0), ONLY_A))
    assert table["predicted"].item() == BEYOND
    assert scores(table)["accuracy"] == 0


def test_macro_figures_weigh_each_class_alike():
    figures = scores(answers(*[((0, 0), (0, 0), BOTH)] * 3, ((1, 1), (0, 0), BOTH)))
    assert [figures[name] for name in ("precision", "recall", "f1")] == pytest.approx([3 / 8, 1 / 2, 3 / 7])


def test_deviations_are_of_the_misclassified_samples_per_bank():
    table = deviations(answers(((0, 0), (0, 0), BOTH), ((0, 0), (0, 1), BOTH), ((2, 0), (-1, 1), BOTH)))
    columns = ["misclassified", "mean_mm", "max_mm", "0_mm", "1_mm"]
    assert table[columns].to_numpy().tolist() == [[2, 1.5, 3, 1, 0], [2, 1, 1, 0, 2]]


@pytest.mark.parametrize("seed", range(5))
def test_the_statistics_agree_with_statsmodels(seed):
    folds = pd.DataFrame(np.random.default_rng(seed).normal([0.9, 0.88, 0.7, 0.9], 0.02, (5, 4)), columns=list("nabc"))
    ours = compare_folds(folds, "n", list("abc"))
    t, p, _ = DescrStatsW(folds[["n"]].to_numpy() - folds[list("abc")].to_numpy()).ttest_mean()
    assert ours["t"].tolist() == pytest.approx(t)
    assert ours["p"].tolist() == pytest.approx(p)
    assert ours["p_holm"].tolist() == pytest.approx(multipletests(p, method="holm")[1])
    assert ours["d_paired"].tolist() == pytest.approx(t / np.sqrt(5))


def test_pooled_d_is_the_difference_in_standard_deviations():
    folds = pd.DataFrame({"n": [5.0, 7.0, 9.0], "a": [3.0, 1.0, 5.0]})
    assert compare_folds(folds, "n", ["a"])["d_pooled"].item() == pytest.approx(2)


def test_an_undefined_p_value_does_not_spread():
    assert holm(np.array([0.02, np.nan, 0.01])) == pytest.approx([0.04, np.nan, 0.03], nan_ok=True)
