"""Metrics against people."""

import json

import numpy as np
import pytest
from helpers import FIXTURES, cli, public_data, refusal, sets, succeeds, write
from nltk.metrics.agreement import AnnotationTask
from nltk.metrics.distance import interval_distance
from scipy import stats

from stylekit.human_evaluation.agreement import krippendorff_alpha
from stylekit.human_evaluation.published import PUBLISHED
from stylekit.human_evaluation.ratings import read_ratings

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


@pytest.mark.parametrize(
    "resaved", [str, str.lower, lambda text: text.replace("Input.", "").replace("Answer.", "")]
)
def test_a_crowd_export_has_one_aspect_and_no_rejected_work(resaved):
    text = (FIXTURES / "cases/mturk-export.csv").read_text()
    items = read_ratings(write("batch.csv", resaved(text)))
    assert [item.ratings for item in items[:2]] == [{"meaning": [5, 5]}, {"meaning": [3, 3]}]
    assert krippendorff_alpha([item.ratings["meaning"] for item in items]) == 1


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        ("meaning_1,meaning_2,style", {"meaning": [1, 2], "style": [3]}),
        ("Meaning (rater A),Meaning (rater B),Time (s)", {"meaning": [1, 2]}),
        ("r1_style,r2_style,r3_style", {"style": [1, 2, 3]}),
        ("rater1,rater2,WorkTimeInSeconds", {"rating": [1, 2]}),
        ("Q1,Q2,id", {"Q1": [1], "Q2": [2]}),
        ("rater,style 1,style 2", {"style 1": [2], "style 2": [3]}),
    ],
)
def test_a_column_for_each_rater_is_one_aspect(headings, expected):
    (item,) = read_ratings(write("r.csv", f"source,output,{headings}\na,b,1,２,3"))
    assert item.ratings == expected


def test_columns_are_named():
    rows = [f"a b c d {n},a b {'c d ' * n},{n},{n},{9 - n}" for n in range(6)]
    write("r.csv", "\n".join(["Original,Rewrite,Anna,Ben,Dauer", *rows]))
    names = "source=original", "output=Rewrite", "meaning=Anna", "meaning=Ben"
    columns = [f"--column={name}" for name in names]
    found = json.loads(succeeds("correlate", "r.csv", *columns, "--metric=pinc", "--json"))
    assert list(found["pinc"]) == ["meaning"]
    assert found["pinc"]["meaning"]["raters_alpha"] == 1
    assert "--column source=HEADING" in refusal("correlate", "r.csv")
    assert "Did you mean 'Anna'" in refusal("correlate", "r.csv", *columns, "--column=style=Ana")
    assert "NAME=HEADING" in refusal("correlate", "r.csv", "--column=source")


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
