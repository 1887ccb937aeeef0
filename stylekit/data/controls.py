"""Controls: the columns of a corpus that say how each sentence is to be rewritten."""

from collections import Counter
from collections.abc import Callable, Sequence

from stylekit.data.corpus import Columns, Corpus, Task

MOST_VALUES = 100  # of a control, that a run remembers


def spelt(controls: Columns) -> str:
    """As in "strategy: growth, optimism; length: short". Trained runs rely on this form."""
    return "; ".join(f"{name}: {', '.join(sorted(controls[name]))}" for name in sorted(controls))


def prefix(controls: Columns) -> str:
    """What a model reads before a source, as Ziems et al. (2022) give theirs the strategies."""
    return f"{spelt(controls)} | " if controls else ""


def by_controls(task: Task, rewrite: Callable[[list[str], Columns], Sequence[str]]) -> list[str]:
    """A rewrite of each source. Those that have the same controls are rewritten together."""
    groups: dict[str, list[int]] = {}
    for row in range(len(task.sources)):
        groups.setdefault(spelt(task.controls_of(row)), []).append(row)
    outputs: dict[int, str] = {}
    for rows in groups.values():
        found = rewrite([task.sources[row] for row in rows], task.controls_of(rows[0]))
        outputs |= zip(rows, found, strict=True)
    return [outputs[row] for row in range(len(task.sources))]


def values_of(corpus: Corpus) -> dict[str, list[str]]:
    """Each control's values in the training split, commonest first."""
    counts = {
        name: Counter(value for row in corpus.train for value in row.columns.get(name, ()))
        for name in corpus.controls
    }
    return {name: [v for v, _ in each.most_common(MOST_VALUES)] for name, each in counts.items()}
