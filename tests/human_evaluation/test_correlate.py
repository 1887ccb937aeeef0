"""Metrics against people."""

import json

import numpy as np
import pytest
from helpers import cli, public_data, refusal, sets, succeeds, write
from nltk.metrics.agreement import AnnotationTask
from nltk.metrics.distance import interval_distance
from scipy import stats

from stylekit.human_evaluation.agreement import krippendorff_alpha
from stylekit.human_evaluation.published import PUBLISHED

PLUGIN = """import numpy as np, stylekit
@stylekit.metrics.register("length")
class Length(stylekit.Metric):
    def statistics(self, task, outputs):
        return np.array([float(len(output)) for output in outputs])
@stylekit.metrics.register("shortness")
class Shortness(Length):
    higher_is_better = False
"""
LENGTHS = np.random.default_rng(0).integers(1, 30, 24)
RATINGS = (LENGTHS / 8 + np.random.default_rng(1).random(24) * 2).round(1)


@pytest.fixture
def ratings():
    write("mine.py", PLUGIN)
    rows = (
        f"{n};source {n};{'x' * length};formal;{str(rating).replace('.', ',')};fine"
        for n, (length, rating) in enumerate(zip(LENGTHS, RATINGS, strict=True))
    )
    return write("r.csv", "\n".join(["WorkerId;source;output;to;meaning;comment", *rows]))


def test_a_users_metric_has_scipys_correlations_and_a_paired_test(ratings):
    metrics = "--metric=length", "--metric=shortness", "--metric=source_bleu"
    found = json.loads(succeeds("correlate", ratings, *metrics, *sets("plugins=mine.py"), "--json"))
    assert list(found["length"]) == ["meaning"]
    own = found["length"]["meaning"]
    assert own["spearman"] == pytest.approx(stats.spearmanr(LENGTHS, RATINGS).statistic)
    assert own["kendall"] == pytest.approx(stats.kendalltau(LENGTHS, RATINGS).statistic)
    assert own["spearman_interval"][0] < own["spearman"] < own["spearman_interval"][1]
    assert found["shortness"]["meaning"]["spearman"] == -own["spearman"]
    assert own["p"]["shortness"] < 0.01
    assert found["source_bleu"]["meaning"]["spearman"] is None  # every score is 0


@pytest.mark.slow
def test_totals_and_raters_and_missing_references():
    rows = [
        f"{rater},a b c {n},a b {'c ' * n},{'a b c' if n else ''},{n + rater}"
        for n in range(8)
        for rater in (1, 2)
    ]
    write("r.csv", "\n".join(["annotator,source,output,reference,meaning", *rows, ",Total,,,70"]))
    found = json.loads(
        succeeds("correlate", "r.csv", "--metric=chrf", "--metric=source_bleu", "--json")
    )
    assert (found["source_bleu"]["meaning"]["items"], found["chrf"]["meaning"]["items"]) == (8, 7)
    assert found["chrf"]["meaning"]["raters_alpha"] > 0.9
    assert "source_bleu" in found["chrf"]["meaning"]["p"]


def test_mistakes_in_a_table_are_named(ratings):
    assert "needs references" in refusal("correlate", ratings, "--metric=bleu")
    write(ratings, ratings.read_text() + "\n9;source;output;formal;good;")
    assert "line 26: The meaning 'good' is not a number" in refusal("correlate", ratings)
    assert "no column of ratings" in refusal("correlate", write("a.csv", "source,output\na,b"))
    assert "Did you mean 'pauli'" in refusal("correlate", "pauly")


def test_alpha_is_nltks_with_ratings_missing():
    draws = np.random.default_rng(0)
    units = [
        (draws.integers(1, 4) + draws.integers(0, 3, draws.integers(1, 5))).tolist()
        for _ in range(30)
    ]
    rows = [
        (rater, item, rating)
        for item, unit in enumerate(units)
        for rater, rating in enumerate(unit)
    ]
    assert krippendorff_alpha(units) == pytest.approx(
        AnnotationTask(rows, interval_distance).alpha()
    )
    assert krippendorff_alpha([[3], [4]]) is None


@pytest.mark.slow
def test_the_published_ratings_and_no_raters_id():
    file = public_data("style_transfer_evaluation/data/syntest_anno1.csv")
    sizes = {name: len(list(read())) for name, read in PUBLISHED.items()}
    assert sizes == {
        "li_yelp": 3200,
        "li_amazon": 3200,
        "pauli": 500,
        "pauli_dev": 200,
        "pauli_test": 300,
    }
    assert next(PUBLISHED["li_amazon"]()).ratings == {"meaning": [5], "style": [1], "grammar": [5]}
    shown = cli("correlate", "pauli_dev", "--metric=source_bleu").output
    assert "Krippendorff's α = 0.78" in shown
    assert "-0.44 [" in shown
    assert file.read_text().splitlines()[1].split(",")[-3] not in shown
