"""Rewriting lines with any system, and reranking. Test sets and `transfer` both come here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from stylekit.contracts.system import Candidate, NoRewrite, Style, System
from stylekit.data.controls import by_controls
from stylekit.data.corpus import Columns, Task
from stylekit.data.text import check_line_lengths
from stylekit.errors import StylekitError
from stylekit.evaluation.reranking import Reranker
from stylekit.hardware import forked_random_state, seed_everything
from stylekit.neural.system import NeuralSystem
from stylekit.progress import Progress

GROUP = 128  # lines given to a system at a time, between reports of progress


@dataclass(frozen=True)
class RerankedSystem:
    system: System
    label: str
    reranker: Reranker
    seed: int
    group: int = GROUP

    def rewrite(
        self,
        lines: Sequence[str],
        to: Style,
        first_line: int = 1,
        progress: Progress | None = None,
        of_corpus: bool = False,
    ) -> list[str]:
        """A rewrite for each line. `first_line` numbers them, for messages and for sampling."""
        check_line_lengths(lines, first_line)
        progress = progress or Progress("Rewriting", len(lines))
        if isinstance(self.system, NeuralSystem):  # it cuts long lines, and reranks each part
            choose = self.reranker.choose if self.reranker.metrics else None
            return self.system.rewrite_lines(lines, to, choose, first_line, of_corpus, progress)
        rewrites = list(lines)
        for first in range(0, len(lines), self.group):
            group = range(first, min(first + self.group, len(lines)))
            if filled := [index for index in group if lines[index].strip()]:
                with forked_random_state():
                    seed_everything(self.seed, first_line + first)
                    found = self._rewrites([lines[index].strip() for index in filled], to)
                for index, rewrite in zip(filled, found, strict=True):
                    rewrites[index] = _in_place_of(lines[index], rewrite)
            progress.advance(len(group))
        return rewrites

    def rewrite_tasks(self, tasks: Sequence[Task]) -> list[tuple[Task, Sequence[str]]]:
        progress = Progress("Rewriting", sum(len(task.sources) for task in tasks))

        def rewrite(to: str, lines: list[str], controls: Columns) -> list[str]:
            return self.rewrite(lines, Style(to, controls=controls), 1, progress, of_corpus=True)

        return [
            (task, by_controls(task, partial(rewrite, task.direction.target))) for task in tasks
        ]

    def _rewrites(self, texts: list[str], to: Style) -> list[str]:
        if not self.reranker.metrics:
            return self._one_each(self.system.rewrite(texts, to), texts, str, "rewrite")
        found = self._one_each(self.system.candidates(texts, to), texts, list, "candidates")
        if not all(each and all(isinstance(one, Candidate) for one in each) for each in found):
            raise StylekitError(f"{self.label} must give each text at least one Candidate.")
        return self.reranker.choose(to.name, texts, found)

    def _one_each(self, given: Any, texts: list[str], kind: type, method: str) -> list[Any]:
        items = [given] if given is None or isinstance(given, str) else list(given)
        if len(items) != len(texts) or not all(isinstance(item, kind) for item in items):
            raise StylekitError(
                f"{self.label} must return a {kind.__name__} for each text from `{method}`. "
                f"For {len(texts)} it gave {len(items)}: {items!r:.80}"
            )
        return items


def _in_place_of(line: str, rewrite: str) -> str:
    """With the line's own white space around it, and no new line break."""
    if isinstance(rewrite, NoRewrite):
        return NoRewrite(line, rewrite.reason)
    if "\n" not in line:
        rewrite = re.sub(r"\s*\n\s*", " ", rewrite.strip())
    return line.replace(line.strip(), rewrite, 1)
