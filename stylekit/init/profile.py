"""Measuring the properties of a corpus on which the choice of a model and metrics depends."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import regex

from stylekit.data.budget import UNPAIRED_SHARE
from stylekit.data.corpus import Corpus, Direction
from stylekit.data.writing import UNSPACED

SAMPLE = 2000  # the most sentences of each direction that are measured
TOKEN = regex.compile(rf"[\w--{UNSPACED}]+|\S", regex.V1)


@dataclass(frozen=True)
class Profile:
    """The measured properties of a corpus."""

    paired: bool  # whether the training sources have references
    sentences: int  # the number of training sources, summed over the directions
    pairs: int  # the number of training pairs, counting every reference
    tests: int  # the number of test sources, summed over the directions
    length: float  # the mean number of tokens on a pair's longer side
    new_share: float  # the share of the targets' bigrams that their sources lack
    growth: float  # the targets' total length divided by the sources'
    mood: float  # the target style's mean polarity less the source's, by an English lexicon
    language: str  # the language's ISO 639-1 code
    unspaced: bool  # whether its script puts no spaces between words
    short: bool  # whether most targets have under four words, which BLEU cannot score
    added: Sequence[str]  # for each sampled target, the characters that its source lacks


def profile_of(corpus: Corpus, directions: Sequence[Direction], language: str | None) -> Profile:
    """Measure a corpus in the given directions. If `language` is None, it is detected."""
    import py3langid
    from textblob import TextBlob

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
    text = "\n".join(side[:500] for pair in pairs for side in pair)
    styles = (corpus.texts("train", style) or [""] for style in directions[0])
    source_polarity, target_polarity = (
        fmean(TextBlob(text[:500]).polarity for text in texts[:: len(texts) // 500 + 1])
        for texts in styles
    )
    return Profile(
        paired=paired,
        sentences=sum(len(task.sources) for task in tasks),
        pairs=sum(len(references) or 1 for task in tasks for references in task.references),
        tests=sum(len(task.sources) for task in corpus.tasks("test", directions)),
        length=fmean(max(map(len, pair)) for pair in tokens),
        new_share=fmean(is_new) if paired and is_new else UNPAIRED_SHARE,
        growth=sum(len(target) for _, target in tokens) / sum(len(source) for source, _ in tokens),
        mood=target_polarity - source_polarity,
        language=language or py3langid.classify(text[:50_000])[0],
        unspaced=len(regex.findall(UNSPACED, text)) > len(text) / 3,
        short=fmean(len(target) < 4 for _, target in tokens) > 0.5,
        added=["".join({*target} - {*source}) for source, target in pairs],
    )
