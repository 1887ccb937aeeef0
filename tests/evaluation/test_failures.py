"""A failed rewrite earns nothing, and a sentence that was not judged spoils nothing."""

import numpy as np
import pytest

import stylekit
from stylekit import Candidate, NoRewrite
from stylekit.evaluation.comparison import ScoredSystem, compare, headline
from stylekit.evaluation.sampling import Sampled
from stylekit.evaluation.scoring import Scorer
from stylekit.evaluation.significance import resample


class Clean(stylekit.Metric):
    def statistics(self, task, outputs):
        return np.array(
            [np.nan if "?" in text else 100.0 * ("damn" not in text) for text in outputs]
        )


class Rude(Clean):
    higher_is_better = False

    def statistics(self, task, outputs):
        return 100 - super().statistics(task, outputs)


@pytest.mark.parametrize(("metric", "expected"), [(Clean(), [100, 0, 0]), (Rude(), [0, 100, 100])])
def test_a_users_metric_gives_a_failure_its_worst_score(metric, expected):
    task = stylekit.Task(stylekit.Direction("a", "b"), ["damn it"] * 3, [()] * 3)
    outputs = ["oh dear", "damn it", NoRewrite("damn it")]
    assert stylekit.sentence_scores(metric, task, outputs, "mine").tolist() == expected


def test_reranking_puts_the_unjudged_and_then_failures_last():
    texts = [NoRewrite("damn it", "refused"), "what?", "damn it", "oh dear"]
    candidates = [Candidate(text, -9.0 * place) for place, text in enumerate(texts)]
    (ranked,) = stylekit.rerank([("mine", Clean(), 10)], "b", ["damn it"], [candidates])
    assert [candidate.text for candidate in ranked] == texts[::-1]
    assert ranked[-1].text.reason == "refused"


def test_a_resample_with_no_judged_sentence_has_a_score():
    assert set(resample(np.array([50, np.nan, np.nan]), Sampled(Clean(), 1).total)) == {50}


def test_a_table_counts_failures_and_does_not_take_them_for_a_wrong_file():
    result = stylekit.score(["damn it", "go away"], [NoRewrite("damn it", "refused"), "please go"])
    assert "1 of the 2 sentences (1 refused). Each is scored as an empty line." in repr(result)
    assert "are blank" not in repr(result)


def test_a_win_over_all_directions_names_the_direction_that_is_not_won():
    blunt = [f"send me the bill by {hour}" for hour in range(12)]
    polite = [f"please {text}" for text in blunt]
    there = stylekit.Task(stylekit.Direction("blunt", "polite"), blunt, [[text] for text in polite])
    back = stylekit.Task(stylekit.Direction("polite", "blunt"), polite, [[text] for text in blunt])
    scorer = Scorer({"sari": stylekit.Part(stylekit.metrics, "sari")})

    def opening(*rewrites):
        return headline(compare([ScoredSystem("mine", [scorer.evaluate(rewrites)])]))

    half = opening((there, polite), (back, polite))
    assert "sari over copying" in half
    assert half.endswith("not significantly better than copying from polite to blunt.")
    assert opening((there, polite), (back, blunt)).endswith("in all directions together.")
