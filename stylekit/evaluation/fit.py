"""Noticing outputs that do not belong to their test set, and so would get a misleading score.

Each check looks for evidence of its own cause, so that a system that is merely poor passes.
"""

from collections.abc import Sequence
from statistics import fmean

import regex

from stylekit.data.corpus import Task
from stylekit.data.writing import UNSPACED

WORD = regex.compile(rf"{UNSPACED}|\w+")
MARK = regex.compile(r"(?<=\w)( ?)[.,!?](?!\S)")
FEWEST = 8  # lines, or marks, to judge by
FARTHEST = 10  # lines that outputs may have slipped
CLEARLY = 0.2  # of likeness
RUN = 4  # more lines for a slip than against it

Words = Sequence[frozenset[str]]


def misfit(task: Task, outputs: Sequence[str], others: Sequence[Task] | None) -> str:
    """The likely cause, or "". `others` are the test set's other directions, if they are known."""
    if 5 * (blank := sum(not output for output in outputs)) > len(outputs):
        return f"{blank:,} of the {len(outputs):,} outputs are blank. Did the system fail?"
    sources, written = _words(task.sources), _words(outputs)
    tail = max(len(outputs) // 4, 100)  # a file may go wrong only part of the way through
    return (
        _columns(task, outputs)
        or _slipped(sources, written)
        or _unrelated(sources, written, others)
        or _unrelated(sources, written[-tail:], others=())
        or _spacing(task, outputs)
    )


def are_related(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether lines are more like those of the same number in the other file than like the rest."""
    count = min(len(first), len(second))
    return count < FEWEST or _excess(_words(first[:count]), _words(second[:count])) > CLEARLY / 5


def _columns(task: Task, outputs: Sequence[str]) -> str:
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
    """Finds a stretch of outputs that are each like the source a few lines from their own."""
    own = list(map(_likeness, sources, written))
    for shift in sorted({*range(-FARTHEST, FARTHEST + 1)} - {0}, key=abs):
        votes = first = 0
        for line in range(max(0, -shift), min(len(written), len(written) - shift)):
            gain = _likeness(sources[line + shift], written[line]) - own[line]
            first = first if votes else line
            votes = max(0, votes + (1 if gain > CLEARLY else -2 if gain <= 0 else 0))
            if votes >= RUN:
                return (
                    f"From about line {first + 1:,}, outputs match the source {abs(shift)} "
                    f"{'below' if shift > 0 else 'above'} their own. Was a line lost or added?"
                )
    return ""


def _unrelated(sources: Words, written: Words, others: Sequence[Task] | None) -> str:
    """`written` is the last of the outputs, or all of them."""
    if len(written) < FEWEST or _excess(sources[-len(written) :], written) > CLEARLY / 10:
        return ""
    for other in others or ():
        if _excess(_words(other.sources), written) > CLEARLY / 4:
            return f"The outputs match the sources of {other.direction}. Is the direction wrong?"
    tried = written[:: len(written) // 50 + 1]
    found = [max(sources, key=lambda source: _likeness(source, each)) for each in tried]
    if 2 * len(set(found)) < len(found):  # a system that says the same whatever it reads
        return ""
    if fmean(map(_likeness, found, tried)) > 2.5 * CLEARLY:
        return (
            "The outputs match other lines' sources, and not their own. Are they in another order?"
        )
    if others is None and len(set(written)) > 0.9 * len(written):
        return "The outputs have nothing to do with their sources. Are they of another direction?"
    return ""


def _spacing(task: Task, outputs: Sequence[str]) -> str:
    """Compares how often a space stands before a full stop or a comma."""
    wanted = [text for each in task.references for text in each] or task.sources
    ours, theirs = ([*map(bool, MARK.findall("\n".join(each)))] for each in (outputs, wanted))
    if min(len(ours), len(theirs)) < FEWEST or abs(fmean(ours) - fmean(theirs)) < 0.7:
        return ""
    if fmean(ours) > fmean(theirs):
        return "The outputs have a space before punctuation, unlike the test set. Detokenise them."
    return "The test set has a space before punctuation, unlike the outputs. Tokenise them alike."


def _excess(sources: Words, written: Words) -> float:
    """How much more an output is like its own source than like a distant one."""
    half = len(sources) // 2
    distant = [*sources[half:], *sources[:half]]
    return fmean(map(_likeness, sources, written)) - fmean(map(_likeness, distant, written))


def _words(texts: Sequence[str]) -> Words:
    return [frozenset(WORD.findall(text.casefold())) for text in texts]


def _likeness(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of their words that they have in common (Jaccard's index)."""
    return len(first & second) / (len(first | second) or 1)
