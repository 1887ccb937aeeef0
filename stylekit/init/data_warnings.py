"""Warnings about a corpus that can be read, but that may not be what the user intended."""

from collections import Counter
from collections.abc import Iterator

from stylekit.data.corpus import Corpus, Task
from stylekit.data.writing import sentence_key
from stylekit.evaluation.alignment import are_related
from stylekit.init.profile import Profile

FEW_PAIRS = 500  # the defaults were chosen on corpora with at least this many pairs
FEW_TESTS = 20  # sentences, whose scores say next to nothing
SHOWN = 8  # the most values of a control that are listed


def data_warnings(corpus: Corpus, data: Profile) -> Iterator[str]:
    """Yield a warning for each likely problem with the corpus."""
    if data.paired:
        yield from _pair_warnings(corpus.task("train", corpus.directions[0]))
        if data.tests < FEW_TESTS and len(corpus.train) > 10 * data.sentences:
            yield (
                f"Few rows have a rewrite, so the test set has only {data.tests}. To be scored on "
                "the other rows, give a few pairs as --demonstrations, and leave out --to."
            )
    elif data.sentences < FEW_PAIRS:
        yield f"With under {FEW_PAIRS} sentences to train on, a student may not beat copying."
    source = corpus.styles[0]
    trained_on = set(map(sentence_key, corpus.texts("train", source)))
    if seen := sum(sentence_key(text) in trained_on for text in corpus.texts("test", source)):
        yield f"{seen:,} of the test sources are in the training split too."
    for name in corpus.controls:
        yield from _control_warnings(name, _value_counts(corpus, name), len(corpus.train))


def controls_described(corpus: Corpus) -> Iterator[str]:
    """Yield a line for each control, with its commonest values and their counts."""
    for name in corpus.controls:
        counts = _value_counts(corpus, name)
        values = ", ".join(f"{value!r:.40} ({n:,})" for value, n in counts.most_common(SHOWN))
        yield f"Control: {name}, with {values}{', ...' if len(counts) > SHOWN else '.'}"


def _pair_warnings(task: Task) -> Iterator[str]:
    if len(task.sources) < FEW_PAIRS:
        yield f"With under {FEW_PAIRS} pairs to train on, a model may not beat copying."
    sample = task.thinned(500)
    targets = [references[0] for references in sample.references]
    if 2 * sum(map(str.__eq__, sample.sources, targets)) > len(targets):
        yield "Most targets are the same as their sources. Are these the right columns?"
    elif not are_related(sample.sources, targets):
        yield "The targets have little to do with their sources. Has a column slipped?"


def _control_warnings(name: str, counts: Counter[str], rows: int) -> Iterator[str]:
    spellings = Counter(value.casefold() for value in counts)
    twins = [value for value in counts if spellings[value.casefold()] > 1]
    if twins:
        yield f"{name} has values that differ only by case, as {twins[0]!r} does. They stay apart."
    lists = [value for value in counts if "," in value and value.split(",")[0].strip() in counts]
    if lists:
        yield f"{name} has {lists[0]!r}, which is one value. A list is {lists[0].split(', ')}."
    if 2 * len(counts) > rows:
        yield f"Most values of {name} occur once, so a model can learn little from them."


def _value_counts(corpus: Corpus, name: str) -> Counter[str]:
    return Counter(value for row in corpus.train for value in row.columns.get(name, ()))
