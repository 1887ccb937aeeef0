"""Pretrained judges read the whole text, are of the right kind, and go where they are sent."""

import pytest
import torch
from helpers import TOY
from tiny_models import BERT, GPT2, ROBERTA

import stylekit
from stylekit.hub import loading

SST = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def scores(name, source, *outputs, to="new", **options):
    metric = stylekit.metrics.get(name)(**options)
    metric.prepare(None)
    task = stylekit.Task(
        stylekit.Direction("old", to), [source] * len(outputs), [[]] * len(outputs)
    )
    return metric.statistics(task, outputs).tolist(), metric.signature(task)


@pytest.mark.usefixtures("hub")
def test_similarity_misses_a_lost_ending():
    start, end = "The ship left the harbour at dawn. " * 40, "Taxes rose again this year. " * 80
    (whole, cut), signature = scores("similarity", start + end, start + end, start)
    assert whole == pytest.approx(100, abs=0.01)
    assert cut < 80
    assert signature.endswith("|parts:256")


@pytest.mark.usefixtures("hub")
def test_a_classifier_reads_past_its_window():
    start, end = "It was a lovely day. " * 90, "The food was awful. " * 250
    assert scores("classifier", "x", start, start + end, to="negative", model=SST)[0] == [0, 100]


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_perplexity_refuses_a_masked_model(tiny, name):
    with pytest.raises(stylekit.StylekitError, match=r"left-to-right|Cannot load"):
        scores("perplexity", "a", "b", model=tiny(name))


def test_a_judge_goes_to_the_runs_device_and_fetches_no_kernels(tiny, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: None)
    assert not getattr(
        loading.load_network(tiny(GPT2), "AutoModelForCausalLM"), "use_kernels", False
    )
    settings = {"train.device": "cpu", "metrics.perplexity.model": str(tiny(GPT2))}
    assert stylekit.run(TOY, overrides=settings).scores["all"]["perplexity"] > 1


def judged(metric, pairs, **options):
    sources, outputs = zip(*pairs, strict=True)
    result = stylekit.score(sources, outputs, metrics={metric: options})
    return [row[metric] for row in result.sentences()]


@pytest.mark.usefixtures("hub")
def test_meaning_tells_an_error_of_fact_from_a_change_of_style():
    source, review = "The meeting with Anna is on Monday at 3.", "the soup here was delicious ."
    outputs = [
        "We meet Anna this Monday, at three!",
        source.replace("Monday", "Friday"),
        source,
        "",
    ]
    flipped = review, review.replace("delicious", "disgusting")
    reversed_fact = "This toy is safe for children.", "This toy is dangerous for children."
    restyled, wrong, copied, empty, opinion, unsafe = judged(
        "meaning", [*((source, o) for o in outputs), flipped, reversed_fact]
    )
    assert restyled > unsafe + 30
    assert restyled > wrong + 20
    assert (copied, empty) == (100, 0)
    assert judged("meaning", [flipped], opinion_may_change=True)[0] > opinion + 30


@pytest.mark.usefixtures("hub")
def test_meaning_reads_a_pair_in_parts_that_fit():
    metric = stylekit.metrics.get("meaning")()
    metric.prepare(None)
    metric.window = 32
    source = "The king gave bread to the poor. " * 6
    task = stylekit.Task(stylekit.Direction("a", "b"), [source + "He lived."] * 2, [(), ()])
    same, lost = metric.statistics(task, [source + "He lived on.", source + "He was killed."])
    assert same > lost + 5


@pytest.mark.usefixtures("hub")
def test_grammar_marks_down_a_broken_order_and_not_rare_words_or_tokenising():
    source = "The food was good."
    outputs = [
        "The gnocchi was exquisite.",
        "The was food good the.",
        "the food was good .",
        source,
        "",
    ]
    rare, broken, tokenised, copied, empty = judged(
        "grammar", [(source, o) for o in outputs], model=GPT2
    )
    assert rare > broken + 15
    assert (tokenised, empty) == (copied, 0)
    faults = ["<unk> " * 6, "very " * 10 + "good", f"{source} " * 3, "Привет мир как"]
    assert max(judged("grammar", [(source, each) for each in faults], model=GPT2)) < copied - 5
