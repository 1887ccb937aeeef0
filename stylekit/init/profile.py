"""Measuring the properties of a corpus on which the choice of a model and metrics depends."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import regex

from stylekit.data.budget import UNPAIRED_SHARE
from stylekit.data.corpus import Corpus, Direction
from stylekit.data.languages import language_of
from stylekit.data.writing import UNSPACED

SAMPLE = 2000  # the most sentences of each direction that are measured
TOKEN = regex.compile(rf"[\w--{UNSPACED}]+|\S", regex.V1)
INVISIBLE = regex.compile(r"\p{Cf}")  # such as the non-joiner within Persian words


@dataclass(frozen=True)
class Profile:
    """The measured properties of a corpus."""

    paired: bool  # whether the training sources have references
    sentences: int  # the number of training sources, summed over the directions
    pairs: int  # the number of training pairs, counting every reference
    tests: int  # the number of test sources, summed over the directions
    length: float  # the mean number of tokens on a pair's longer side
    new_share: float  # the share of the targets' bigrams that their sources lack
    language: str  # the language's ISO 639-1 code
    short: bool  # whether most targets have under four words, which BLEU cannot score
    # The share of the texts that SentencePiece would normalise, as it does a Chinese comma.
    normalized: float


def profile_of(corpus: Corpus, directions: Sequence[Direction], language: str | None) -> Profile:
    """Measure a corpus in the given directions. If `language` is None, it is detected."""
    tasks = corpus.tasks("train", directions)
    paired = tasks[0].has_references
    sample = [task.thinned(SAMPLE) for task in tasks]
    pairs = [
        (source, references[0] if references else source)
        for task in sample
        for source, references in zip(task.sources, task.references, strict=True)
    ]
    tokens = [(TOKEN.findall(source), TOKEN.findall(target)) for source, target in pairs]
    is_new = [
        bigram not in {*pairwise(source)}
        for source, target in tokens
        for bigram in pairwise(target)
    ]
    return Profile(
        paired=paired,
        sentences=sum(len(task.sources) for task in tasks),
        pairs=sum(len(references) or 1 for task in tasks for references in task.references),
        tests=sum(len(task.sources) for task in corpus.tasks("test", directions)),
        length=fmean(max(map(len, pair)) for pair in tokens),
        new_share=fmean(is_new) if paired and is_new else UNPAIRED_SHARE,
        language=language or language_of(side for pair in pairs for side in pair),
        short=fmean(len(target) < 4 for _, target in tokens) > 0.5,
        normalized=fmean(_changes_if_normalized(side) for pair in pairs for side in pair),
    )


def _changes_if_normalized(text: str) -> bool:
    return unicodedata.normalize("NFKC", text) != text or bool(INVISIBLE.search(text))
