"""Pretrained judges read the whole text, are of the right kind, and go where they are sent."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import REVIEWS, TOY, config_of, public_data
from tiny_models import BERT, GPT2, ROBERTA, T5

import stylekit
from stylekit.data.languages import foreign_language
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


def fine_tuned(corpus, base, **options):
    metric = stylekit.metrics.get("classifier")(base=base, probability=True, **options)
    metric.prepare(corpus)
    style = corpus.styles[0]
    texts = [*config_of(REVIEWS).load_corpus().texts("dev", style)[:4], "word " * 100, ""]
    task = stylekit.Task(stylekit.Direction("", style), texts, [()] * len(texts))
    return metric, metric.statistics(task, texts).tolist(), metric.signature(task)


@pytest.mark.slow
def test_a_classifier_is_fine_tuned_once_on_the_training_text_alone(tiny, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr("stylekit_plugins.metrics.style_encoder.LEARNING_RATE", 0.02)  # it is tiny
    corpus = config_of(REVIEWS).load_corpus()
    metric, first, signature = fine_tuned(corpus, tiny(BERT), steps=60)
    assert min(first[:4]) > 80
    assert first[-1] == 0
    assert metric.note().startswith("The classifier is right on 100.0% of ")
    assert "Training the style classifier" in caplog.text

    caplog.clear()
    without_dev = replace(corpus, dev=(), test=())
    assert fine_tuned(without_dev, tiny(BERT), steps=60)[1:] == (first, signature)
    assert "Training" not in caplog.text
    monkeypatch.setenv("STYLEKIT_CACHE", "another")
    torch.manual_seed(5)
    assert fine_tuned(without_dev, tiny(BERT), steps=60)[1] == first

    shorter, _, of_steps = fine_tuned(corpus, tiny(BERT), steps=1)
    _, _, of_text = fine_tuned(replace(corpus, train=corpus.train[2:]), tiny(BERT), steps=1)
    other, _, of_base = fine_tuned(corpus, tiny(ROBERTA), steps=1)
    assert len({signature, of_steps, of_text, of_base}) == 4
    assert metric.judges() == shorter.judges() != other.judges()


def test_a_classifier_says_what_is_wrong_with_its_options(tiny):
    corpus = config_of(REVIEWS).load_corpus()
    for options, text, message in [
        ({}, corpus, "either a `model`"),
        ({"model": SST, "base": BERT}, corpus, "either a `model`"),
        ({"base": BERT, "labels": {"a": "b"}}, corpus, "styles' own names"),
        ({"model": tiny(BERT)}, corpus, "give it as `base`"),
        ({"base": tiny(T5)}, corpus, "Name an encoder"),
        ({"base": tiny(BERT)}, None, "training text in every style"),
    ]:
        with pytest.raises(stylekit.StylekitError, match=message):
            stylekit.metrics.get("classifier")(**options).prepare(text)


RUSSIAN = [
    "Сегодня утром мы долго гуляли по старому парку возле реки.",
    "Пожалуйста, пришлите мне этот отчёт до следующей пятницы.",
    "Никто не ожидал, что поезд приедет настолько рано.",
]


def test_no_judge_scores_a_language_that_it_does_not_know(monkeypatch):
    with pytest.raises(stylekit.StylekitError, match=r"TextBlob does not know .*'ru'.*LaBSE"):
        stylekit.score(RUSSIAN, RUSSIAN, metrics=["sentiment_change"])
    rows = [stylekit.Example({"a": text}) for text in RUSSIAN]
    for name in ("meaning", "grammar", "similarity", "fluency", "perplexity"):
        with pytest.raises(stylekit.StylekitError, match=r"does not know .*'ru'"):
            stylekit.metrics.get(name)().prepare(stylekit.Corpus(["a", "b"], rows, [], []))
    stylekit.hub.check_language("sentence-transformers/LaBSE", RUSSIAN)
    stylekit.hub.check_language("someone/gpt2", RUSSIAN)
    dutch = "Het is al laat, maar de winkel was nog open. Is het waar of niet? Gisteren was het "
    dutch += "koud buiten, vandaag is iedereen vrolijk. Mijn broer is ziek, dus blijven wij thuis. "
    dutch += "Volgende week komen onze vrienden langs om samen heerlijke pannenkoeken te bakken."
    assert foreign_language([dutch, "Daarna fietsen zij misschien naar kleine dorpen."]) == "nl"
    numbered = [f"{number}. {text}" for number in range(50) for text in RUSSIAN]
    assert foreign_language([dutch, dutch[::-1], *numbered]) == "ru"  # not by its start alone
    monkeypatch.setenv("STYLEKIT_LANGUAGE", "en")
    stylekit.hub.check_language("gpt2", RUSSIAN)


@pytest.mark.parametrize("name", ["paradetox", "positive_frames"])
def test_odd_english_is_not_taken_for_another_language(name):
    public_data("paradetox")
    corpus = stylekit.datasets.get(name)().load()
    texts = corpus.texts("dev", corpus.styles[0])
    assert not any(foreign_language(texts[first : first + 10]) for first in range(0, 600, 10))


def test_a_verdict_is_never_asked_for_twice():
    asked = []

    def lengths(texts):
        asked.append(texts)
        return map(len, texts)

    assert stylekit.hub.remembered(["a judge"], ["ccc", "a", "ccc"], lengths) == [3, 1, 3]
    assert stylekit.hub.remembered(["a judge"], ["bb", "a"], lengths) == [2, 1]
    stylekit.hub.remembered(["another judge"], ["a"], lengths)
    assert asked == [["a", "ccc"], ["bb"], ["a"]]


def test_the_same_weights_with_another_tokenizer_give_their_own_verdicts(tiny):
    import transformers

    shutil.copytree(tiny(GPT2), "spaced")
    transformers.AutoTokenizer.from_pretrained(GPT2, add_prefix_space=True).save_pretrained(
        "spaced"
    )
    pairs = [("Plain words.", "Other words.")]
    first = judged("perplexity", pairs, model=tiny(GPT2))
    assert judged("perplexity", pairs, model=Path("spaced").resolve()) != first
