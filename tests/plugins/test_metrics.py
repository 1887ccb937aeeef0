import pytest
import sacrebleu

import stylekit


def score(name, sources, outputs, references=None, **options):
    task = stylekit.Task(stylekit.Direction("a", "b"), sources, references or [[]] * len(sources))
    metric = stylekit.metrics.get(name)(**options)
    return metric.total(metric.statistics(task, outputs))


def test_bleu_is_sacrebleus_with_a_missing_reference_left_out():
    outputs = ["the king gave him bread, and water", "a son"]
    references = [["the king gave him bread and wine", "the king gave water"], ["a son was born"]]
    columns = [[references[0][0], references[1][0]], [references[0][1], None]]
    expected = sacrebleu.corpus_bleu(outputs, columns).score
    assert score("bleu", outputs, outputs, references) == pytest.approx(expected)
    assert 0 < expected < 100


def test_pinc_counts_the_sources_distinct_ngrams():
    # Kept: 2 of the 3 words, 1 of the 3 pairs, and no triple or quadruple.
    assert score("pinc", ["a b a c"], ["a b d d d"]) == pytest.approx(100 * (1 - 1 / 4))
    # Two words have no triples.
    assert score("pinc", ["a b", "a"], ["b a", "a"]) == pytest.approx((50 + 0) / 2)


def test_relative_pinc_subtracts_the_references():
    assert score("relative_pinc", ["a b"], ["b a"], [["c d"]]) == pytest.approx(50 - 100)
