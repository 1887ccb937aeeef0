"""Contract checks for the plugins that work on text: datasets, tokenizers, taggers and metrics.

Each check takes a function that builds the plugin, and raises a `Fault` that says what to mend.
"""

import math
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from stylekit.contracts.dataset import Dataset
from stylekit.contracts.metric import Metric
from stylekit.contracts.tagger import Tagger
from stylekit.contracts.tokenizer import Tokenizer
from stylekit.data.corpus import SPLITS, Corpus, Example
from stylekit.testing.faults import require

THINGS = ["bread", "a horse", "the king", "good news", "water", "my book"]
FRAMES = [
    ("You have {}.", "Thou hast {}."),
    ("He gives {} to you, and says no more.", "He giveth {} unto thee, and saith no more."),
    ("Where is {} now?", "Whither is {} gone?"),
]
AWKWARD = ["Two  spaces,\ta tab.", "MiXed CASE", "<unk> [red] 3.5%", "naïve 你好 👩‍🔬", "(a)b", "x"]


def sample_corpus() -> Corpus:
    """Return a tiny parallel corpus in the styles "new" and "old", to try plugins on."""
    rows = [
        Example({"new": new.format(thing), "old": old.format(thing)})
        for thing in THINGS
        for new, old in FRAMES
    ]
    return Corpus(["new", "old"], rows[:12], rows[12:15], rows[15:])


def check_dataset(build: Callable[[], Dataset]) -> None:
    """Check that a dataset loads a corpus with no empty split, and the same one every time."""
    corpus = build().load()
    require(isinstance(corpus, Corpus), "`load` must return a stylekit.Corpus.")
    for split in SPLITS:
        require(corpus.split(split), f"Its {split} split is empty.")
    require(
        corpus.hashes() == build().load().hashes(),
        "It gives other text, or another order, each time. Shuffle with a random.Random of its "
        "own, seeded by an option.",
    )


def check_tokenizer(build: Callable[[], Tokenizer]) -> None:
    """Check that a tokenizer restores any text exactly, and is the same once saved and loaded."""
    tokenizer = build()
    loaded = build()
    texts = [text for row in sample_corpus().train for text in row.texts.values()]
    tokenizer.fit(texts)
    require(getattr(tokenizer, "vocabulary", None), "`fit` must set `self.vocabulary`.")
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save(Path(folder))
        loaded.load(Path(folder))
    unsaved = "It differs once saved and loaded. `save` must write all that `fit` learns."
    require(loaded.vocabulary.tokens == tokenizer.vocabulary.tokens, unsaved)
    for text in [*texts, *AWKWARD]:
        tokens = tokenizer.split(text)
        valid = isinstance(tokens, list) and all(isinstance(t, str) and t for t in tokens)
        require(valid, f"`split` must give a list of tokens with none empty, not {tokens!r}.")
        written = tokenizer.as_written(text, tokens)
        require(len(written) == len(tokens), "`as_written` must give as many tokens as `split`.")
        joined = tokenizer.join(written)
        require(joined == text, f"`join` must give {text!r} back exactly, not {joined!r}.")
        require(loaded.split(text) == tokens, unsaved)


def check_tagger(build: Callable[[], Tagger]) -> None:
    """Check that a tagger gives one string for each token, which depends only on the sentence."""
    tagger = build()
    sentences = [text.split() for text in [*sample_corpus().texts("dev", "new"), *AWKWARD]]
    tagged = [list(tags) for tags in tagger.tag(sentences)]
    require(len(tagged) == len(sentences), "It must give a list of tags for each sentence.")
    for tokens, tags in zip(sentences, tagged, strict=True):
        valid = len(tags) == len(tokens) and all(isinstance(tag, str) for tag in tags)
        require(valid, f"It must give a str for each token of {tokens}, not {tags}.")
        require(
            list(tagger.tag([tokens])[0]) == tags,
            "A sentence's tags change from call to call, or with its neighbours. They are cached, "
            "so they must depend on the sentence alone.",
        )
    require(isinstance(tagger.version(), str), "`version` must return a str.")


def check_metric(build: Callable[[], Metric], corpus: Corpus | None = None) -> None:
    """Check that a metric gives each output an independent row, which totals in any order.

    The metric is prepared on `corpus`, or on the sample corpus if none is given.
    """
    metric = build()
    corpus = corpus or sample_corpus()
    metric.prepare(replace(corpus, test=()))
    dev = corpus.tasks("dev", corpus.directions)[0]
    sources = [*dev.sources[:3]] * 3
    references = [texts or [dev.sources[0]] for texts in dev.references[:3]] * 3
    task = replace(dev, sources=sources[:3], references=references[:3])
    outputs = [task.references[0][0], task.sources[1], ""]  # right, copied and empty
    if not metric.needs_references:
        try:
            metric.statistics(replace(task, references=[[]] * 3), outputs)
        except (IndexError, ValueError, ZeroDivisionError):
            metric.statistics(task, outputs)  # which raises if the cause is another
            require(False, "It reads the references, so set `needs_references = True`.")
    rows = np.asarray(metric.statistics(task, outputs))
    valid = rows.shape[:1] == (3,) and rows.ndim < 3
    require(valid, f"`statistics` must be [N] or [N,K] for N = 3 outputs, not {list(rows.shape)}.")
    for index, output in enumerate(outputs):
        single = replace(task, sources=[task.sources[index]], references=[task.references[index]])
        require(
            math.isfinite(metric.total(rows[[index]])), f"The score of {output!r} is not finite."
        )
        require(
            np.allclose(metric.statistics(single, [output])[0], rows[index], rtol=1e-3, atol=1e-3),
            "A sentence's statistics depend on the other sentences. Intervals resample the rows, "
            "so count in `statistics`, and combine in `total`.",
        )
    require(
        math.isclose(metric.total(rows), metric.total(rows[::-1]), abs_tol=1e-6),
        "`total` depends on the order of the rows.",
    )
    require(isinstance(metric.signature(task), str), "`signature` must return a str.")
