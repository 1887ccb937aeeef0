"""Controls: the columns of a corpus that say how each sentence is to be rewritten."""

from collections import Counter
from collections.abc import Callable, Sequence

from stylekit.data.corpus import Columns, Corpus, Task

MOST_VALUES = 100  # of a control, that a run remembers


def format_controls(controls: Columns) -> str:
    """Write controls as in "length: short; tone: calm, warm". Trained runs rely on this form."""
    return "; ".join(f"{name}: {', '.join(sorted(controls[name]))}" for name in sorted(controls))


def prefix(controls: Columns) -> str:
    """Return the text that a model reads before a source, after Ziems et al. (2022)."""
    return f"{format_controls(controls)} | " if controls else ""


def by_controls(task: Task, rewrite: Callable[[list[str], Columns], Sequence[str]]) -> list[str]:
    """Rewrite a task's sources, calling `rewrite` once for each set of values of the controls."""
    groups: dict[str, list[int]] = {}
    for row in range(len(task.sources)):
        groups.setdefault(format_controls(task.controls_of(row)), []).append(row)
    outputs: dict[int, str] = {}
    for rows in groups.values():
        found = rewrite([task.sources[row] for row in rows], task.controls_of(rows[0]))
        outputs |= zip(rows, found, strict=True)
    return [outputs[row] for row in range(len(task.sources))]


def values_of(corpus: Corpus) -> dict[str, list[str]]:
    """Return each control's values in the training split, commonest first."""
    counts = {
        name: Counter(value for row in corpus.train for value in row.columns.get(name, ()))
        for name in corpus.controls
    }
    return {name: [v for v, _ in seen.most_common(MOST_VALUES)] for name, seen in counts.items()}
