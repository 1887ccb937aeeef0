"""What a corpus is like, as far as the choice of a model and metrics depends on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import regex

from stylekit.data.corpus import Corpus, Direction
from stylekit.data.writing import UNSPACED
from stylekit.neural.training.budget import UNPAIRED_SHARE

SAMPLE = 2000  # sentences
TOKEN = regex.compile(rf"[\w--{UNSPACED}]+|\S", regex.V1)


@dataclass(frozen=True)
class Profile:
    paired: bool
    sentences: int  # in training, over the directions
    pairs: int  # with every reference
    tests: int
    length: float  # the mean tokens of a pair's longer side
    new_share: float  # of the targets' word pairs, those that their sources lack
    growth: float  # the targets' length over the sources'
    mood: float  # the target style's mean polarity less the source's, by an English lexicon
    language: str  # its ISO 639-1 code
    unspaced: bool  # whether its script puts no spaces between words
    short: bool  # whether most targets have under four words, which BLEU cannot score
    added: Sequence[str]  # for some targets, the characters that their sources lack


def profile_of(corpus: Corpus, directions: Sequence[Direction], language: str | None) -> Profile:
    import py3langid
    from textblob import TextBlob

    tasks = corpus.tasks("train", directions)
    paired = tasks[0].has_references
    sample = [task.thinned(SAMPLE) for task in tasks]
    pairs = [
        (source, answers[0] if answers else source)
        for task in sample
        for source, answers in zip(task.sources, task.references, strict=True)
    ]
    tokens = [(TOKEN.findall(source), TOKEN.findall(target)) for source, target in pairs]
    new = [pair not in {*pairwise(old)} for old, target in tokens for pair in pairwise(target)]
    text = "\n".join(each[:500] for pair in pairs for each in pair)
    styles = (corpus.texts("train", style) or [""] for style in directions[0])
    before, after = (
        fmean(TextBlob(text[:500]).polarity for text in texts[:: len(texts) // 500 + 1])
        for texts in styles
    )
    return Profile(
        paired=paired,
        sentences=sum(len(task.sources) for task in tasks),
        pairs=sum(len(answers) or 1 for task in tasks for answers in task.references),
        tests=sum(len(task.sources) for task in corpus.tasks("test", directions)),
        length=fmean(max(map(len, pair)) for pair in tokens),
        new_share=fmean(new) if paired and new else UNPAIRED_SHARE,
        growth=sum(len(new) for _, new in tokens) / sum(len(old) for old, _ in tokens),
        mood=after - before,
        language=language or py3langid.classify(text[:50_000])[0],
        unspaced=len(regex.findall(UNSPACED, text)) > len(text) / 3,
        short=fmean(len(target) < 4 for _, target in tokens) > 0.5,
        added=["".join({*target} - {*source}) for source, target in pairs],
    )
