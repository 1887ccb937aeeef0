"""Rewriting lines with any system, and reranking. Dev sets, test sets and `transfer` come here."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stylekit.contracts.system import Candidate, Choose, NoRewrite, Style, System
from stylekit.data.controls import by_controls
from stylekit.data.corpus import Columns, Direction, Rewrites, Task
from stylekit.data.text import check_line_lengths
from stylekit.errors import StylekitError
from stylekit.evaluation.reranking import Reranker, rerank
from stylekit.evaluation.scoring import failures
from stylekit.hardware import forked_random_state, seed_everything
from stylekit.progress import Progress

GROUP_SIZE = 128  # lines given to a system at a time, between reports of progress
BATCHES = 16  # in a group, for a system that sorts a group's lines into its own batches
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rewriter:
    """A fitted system, with the rerankers that choose among its candidates."""

    system: System
    label: str  # names the system in messages
    seed: int  # for a system that samples
    reranker: Reranker | None = None
    # The examples of each style that was held out of training, for `rewrite_tasks` to give.
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)
    group_size: int = GROUP_SIZE

    def rewrite(
        self,
        lines: Sequence[str],
        to: Style,
        first_line: int = 1,
        progress: Progress | None = None,
        from_corpus: bool = False,
    ) -> list[str]:
        """Return a rewrite of each line. `stylekit.RewriteJob` explains the other arguments."""
        check_line_lengths(lines, first_line)
        choose = self.reranker.choose if self.reranker and self.reranker.metrics else None
        progress = progress or Progress("Rewriting", len(lines))
        job = _Job(self, first_line, from_corpus, choose, progress)
        return self.system.rewrite_lines(lines, to, job)

    def groups(self, arriving: Iterable[list[str]], typed: bool = False) -> Iterator[list[str]]:
        """Cut a stream of lines into groups to rewrite, so that its timing changes no output.

        Args:
            arriving: The lines, as many at a time as have arrived.
            typed: Whether a person is waiting for the rewrite of each line.
        """
        own_batch = self.system.decoding_settings().get("batch_size")
        size = BATCHES * own_batch if own_batch else self.group_size
        waits = not self.system.batch_invariant
        if waits and (typed or own_batch == 1):
            size = 1
        waiting: list[str] = []
        try:
            for lines in arriving:
                waiting += lines
                while len(waiting) >= (size if waits else 1):
                    yield waiting[:size]
                    del waiting[:size]
        except StylekitError:  # the lines before a bad one are still rewritten
            if waiting:
                yield waiting
            raise
        if waiting:
            yield waiting

    def rewrite_tasks(self, tasks: Sequence[Task]) -> Rewrites:
        """Rewrite the sources of each task, with each sentence's own controls."""
        progress = Progress("Rewriting", sum(len(task.sources) for task in tasks))

        def rewrite(direction: Direction, lines: list[str], controls: Columns) -> list[str]:
            source, target = direction
            examples = self.examples.get(target, ())
            to = Style(target, examples=examples, controls=controls, source=source)
            return self.rewrite(lines, to, 1, progress, from_corpus=True)

        return [(task, by_controls(task, partial(rewrite, task.direction))) for task in tasks]

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        """Return each text's candidates, best first once the rerankers have scored them."""
        candidates = self.system.candidates(texts, to)
        if not (self.reranker and self.reranker.metrics):
            return candidates
        return rerank(self.reranker.weighted, to.name, texts, candidates)


def warn_of_failures(outputs: Sequence[str]) -> None:
    """Say how many of the outputs are a `NoRewrite`, if any are."""
    if note := failures(outputs):
        log.warning("The system %s", note)


@dataclass
class _Job:
    """The engine's `stylekit.RewriteJob`."""

    rewriter: Rewriter
    first_line: int
    from_corpus: bool
    choose: Choose | None
    progress: Progress

    def in_groups(self, lines: Sequence[str], to: Style) -> list[str]:
        rewrites = list(lines)
        size = self.rewriter.group_size
        for first in range(0, len(lines), size):
            group = range(first, min(first + size, len(lines)))
            rows = [row for row in group if lines[row].strip()]
            with self.progress.part(len(group)), forked_random_state():
                seed_everything(self.rewriter.seed, self.first_line + first)
                outputs = self._rewrite([lines[row].strip() for row in rows], to) if rows else []
            for row, output in zip(rows, outputs, strict=True):
                rewrites[row] = _in_place_of(lines[row], output)
        return rewrites

    def _rewrite(self, texts: list[str], to: Style) -> list[str]:
        system = self.rewriter.system
        if self.choose is None:
            return self._one_each(system.rewrite(texts, to), texts, str, "rewrite")
        candidates = self._one_each(system.candidates(texts, to), texts, list, "candidates")
        if not all(own and all(isinstance(one, Candidate) for one in own) for own in candidates):
            raise StylekitError(
                f"{self.rewriter.label} must give each text at least one Candidate."
            )
        return self.choose(to.name, texts, candidates)

    def _one_each(self, returned: Any, texts: list[str], kind: type, method: str) -> list[Any]:
        items = [returned] if returned is None or isinstance(returned, str) else list(returned)
        if len(items) != len(texts) or not all(isinstance(item, kind) for item in items):
            raise StylekitError(
                f"{self.rewriter.label} must return a {kind.__name__} for each text from "
                f"`{method}`. For {len(texts)} it gave {len(items)}: {items!r:.80}"
            )
        return items


def _in_place_of(line: str, rewrite: str) -> str:
    """The rewrite with the line's own white space around it, and with no new line break."""
    if isinstance(rewrite, NoRewrite):
        return NoRewrite(line, rewrite.reason)
    if "\n" not in line:
        rewrite = re.sub(r"\s*\n\s*", " ", rewrite.strip())
    return line.replace(line.strip(), rewrite, 1)
