"""The alignment check, which notices outputs that do not belong to their test set.

Such outputs would get a misleading score. Each check looks for evidence of one particular cause, so
that a system that is merely poor passes.
"""

from collections.abc import Sequence
from statistics import fmean

import regex

from stylekit.contracts.system import NoRewrite
from stylekit.data.corpus import Task
from stylekit.data.writing import UNSPACED

WORD = regex.compile(rf"{UNSPACED}|\w+")
MARK = regex.compile(r"(?<=\w)( ?)[.,!?](?!\S)")  # punctuation after a word, with any space between
FEWEST = 8  # the fewest lines, or punctuation marks, to judge by
FARTHEST = 10  # the most lines by which outputs are checked for having slipped
CLEARLY = 0.2  # a difference in Jaccard similarity that counts as clear
RUN = 4  # how far the lines that suggest a slip must outweigh those against it

Words = Sequence[frozenset[str]]  # each line's set of words


def misalignment(task: Task, outputs: Sequence[str], others: Sequence[Task] | None) -> str:
    """Return a message about why the outputs seem not to fit the task, or "" if they fit.

    Args:
        task: The sources and references that the outputs are to be scored against.
        outputs: One rewrite for each source.
        others: The test set's other directions, or None if they are not known.
    """
    # A failure that the system has admitted is reported as one, with its reason.
    blank = sum(not output and not isinstance(output, NoRewrite) for output in outputs)
    if 5 * blank > len(outputs):
        return f"{blank:,} of the {len(outputs):,} outputs are blank. Did the system fail?"
    sources = _words(task.sources)
    written = _words(outputs)
    tail = max(len(outputs) // 4, 100)  # a file may go wrong only part of the way through
    return (
        _extra_columns(task, outputs)
        or _slipped(sources, written)
        or _unrelated(sources, written, others)
        or _unrelated(sources, written[-tail:], others=())
        or _spacing(task, outputs)
    )


def are_related(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two files match line by line, judging by the words that lines share.

    Lines must be more like those with the same number in the other file than like the rest. Files
    that are too short to judge count as related.
    """
    count = min(len(first), len(second))
    return (
        count < FEWEST
        or _excess_similarity(_words(first[:count]), _words(second[:count])) > CLEARLY / 5
    )


def _extra_columns(task: Task, outputs: Sequence[str]) -> str:
    """Detect outputs that hold a further column, such as their source."""
    pairs = list(zip(task.sources, outputs, strict=True))
    for mark, name in (("\t", "a tab"), ("|||", "|||")):
        if fmean(output.count(mark) > source.count(mark) for source, output in pairs) > 0.5:
            return (
                f"Most outputs hold {name}, as in source<TAB>output. Keep only the output column."
            )
    after = (output.removeprefix(source) for source, output in pairs if output.startswith(source))
    if 2 * sum(bool(regex.match(r"\s*([,;|]|[=-]+>).*\w", rest)) for rest in after) > len(pairs):
        return "Most outputs start with their source and a separator. Keep only the output column."
    return ""


def _slipped(sources: Words, written: Words) -> str:
    """Detect a stretch of outputs that each resemble the source a few lines from their own."""
    aligned = list(map(_jaccard, sources, written))
    for shift in sorted({*range(-FARTHEST, FARTHEST + 1)} - {0}, key=abs):
        votes = first = 0
        for line in range(max(0, -shift), min(len(written), len(written) - shift)):
            gain = _jaccard(sources[line + shift], written[line]) - aligned[line]
            first = first if votes else line
            votes = max(0, votes + (1 if gain > CLEARLY else -2 if gain <= 0 else 0))
            if votes >= RUN:
                return (
                    f"From about line {first + 1:,}, outputs match the source {abs(shift)} "
                    f"{'below' if shift > 0 else 'above'} their own. Was a line lost or added?"
                )
    return ""


def _unrelated(sources: Words, written: Words, others: Sequence[Task] | None) -> str:
    """Detect outputs that are unlike their sources. `written` is all of them, or the last few."""
    if (
        len(written) < FEWEST
        or _excess_similarity(sources[-len(written) :], written) > CLEARLY / 10
    ):
        return ""
    for other in others or ():
        if _excess_similarity(_words(other.sources), written) > CLEARLY / 4:
            return f"The outputs match the sources of {other.direction}. Is the direction wrong?"
    sample = written[:: len(written) // 50 + 1]
    closest = [max(sources, key=lambda source: _jaccard(source, output)) for output in sample]
    if 2 * len(set(closest)) < len(closest):  # a system that says the same whatever it reads
        return ""
    if fmean(map(_jaccard, closest, sample)) > 2.5 * CLEARLY:
        return (
            "The outputs match other lines' sources, and not their own. Are they in another order?"
        )
    if others is None and len(set(written)) > 0.9 * len(written):
        return "The outputs have nothing to do with their sources. Are they of another direction?"
    return ""


def _spacing(task: Task, outputs: Sequence[str]) -> str:
    """Detect outputs that are tokenised unlike the test set, by the space before punctuation."""
    expected = [text for references in task.references for text in references] or task.sources
    in_outputs = _spaced_marks(outputs)
    in_test_set = _spaced_marks(expected)
    if min(len(in_outputs), len(in_test_set)) < FEWEST:
        return ""
    difference = fmean(in_outputs) - fmean(in_test_set)
    if abs(difference) < 0.7:
        return ""
    if difference > 0:
        return "The outputs have a space before punctuation, unlike the test set. Detokenise them."
    return "The test set has a space before punctuation, unlike the outputs. Tokenise them alike."


def _spaced_marks(texts: Sequence[str]) -> list[bool]:
    """Return, for each full stop, comma or the like, whether a space comes before it."""
    return [bool(space) for space in MARK.findall("\n".join(texts))]


def _excess_similarity(sources: Words, written: Words) -> float:
    """Return how much more an output is like its own source than a distant one, on average."""
    half = len(sources) // 2
    distant = [*sources[half:], *sources[:half]]
    return fmean(map(_jaccard, sources, written)) - fmean(map(_jaccard, distant, written))


def _words(texts: Sequence[str]) -> Words:
    return [frozenset(WORD.findall(text.casefold())) for text in texts]


def _jaccard(first: frozenset[str], second: frozenset[str]) -> float:
    """Return the share of their words that two lines have in common (the Jaccard index)."""
    return len(first & second) / (len(first | second) or 1)
