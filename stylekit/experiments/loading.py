"""A finished run's system, loaded from its folder."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stylekit.contracts.system import Context, Style
from stylekit.data.controls import MOST_VALUES
from stylekit.data.corpus import Columns, Corpus, Direction
from stylekit.data.files import own_cache
from stylekit.data.values import sentences_in
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.reranking import Reranker
from stylekit.experiments.checks import check_reranking, without_rerankers
from stylekit.experiments.guards import check_stored_judges, check_stored_system
from stylekit.experiments.held_out import without_held_out
from stylekit.experiments.rewriting import Rewriter
from stylekit.hardware import choose_device
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Overrides
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import Record, check_trained
from stylekit.runs.rerankers import read_reranker_state
from stylekit.runs.result import StoredResult

# The top-level keys that `--set` may change. guards.py says which keys within them.
CHANGEABLE = ("system", "search", "model", "tagger", "rerank", "seed", "plugins")
log = logging.getLogger(__name__)


class LoadedRun:
    """A finished run, ready to rewrite.

    Args:
        folder: The run's folder.
        trusted: Whether to run its copies of local plugins, and to use the addresses in it.
        device: Where the system computes.
        overrides: Changes to its recipe.
        also: Further top-level keys that `overrides` may change.
    """

    def __init__(
        self,
        folder: str | Path,
        trusted: bool = False,
        device: str = "auto",
        overrides: Overrides = (),
        also: Sequence[str] = (),
    ) -> None:
        self.files = RunFolder(folder)
        check_trained(self.files)
        self.record = Record.of_run(self.files)
        self.manifest = self.record.manifest
        self.trusted = trusted
        self.device = choose_device(device)
        self.recipe = self.record.for_rewriting(trusted).overridden(overrides, (*also, *CHANGEABLE))
        with self.record.explaining_plugins(trusted):
            # The plugins of its data and of its metrics need not be here.
            self.config = self.recipe.without("dataset", "metrics").resolve()
        check_stored_system(self.config, self.record, trusted)
        with self.config.naming_files():
            self.system = self.config.system(Context(self.config.seed, str(self.device), trusted))
            self.system.load(self.files.saved)

        held_out = {*(self.config.train.held_out or ())}
        tested = [Direction(*pair) for pair in self.manifest["directions"]]
        # Those that it learnt, with the headline first.
        self.directions = [direction for direction in tested if held_out.isdisjoint(direction)]
        targets = {direction.target for direction in self.directions}
        self.styles: list[str] = [style for style in self.manifest["styles"] if style in targets]
        self.controls: dict[str, list[str]] = self.manifest["controls"]  # each one's values

    @cached_property
    def identity(self) -> str:
        """A hash of the run's test outputs, which tells it from any other. An export stores it."""
        return self.manifest.get("identity") or StoredResult(self.files.path).outputs_hash()

    def style(self, to: str | Style, protocol: bool = False) -> Style:
        """Check a style against the run's, and fill in any control or source that it lacks.

        With `protocol`, its examples are changed as the training text was.
        """
        style = Style(to) if isinstance(to, str) else to
        if style.name not in self.styles and (isinstance(to, str) or style.name):
            valid = choices(style.name, self.styles)
            raise StylekitError(f"This model does not write {style.name!r}. {valid}")
        if isinstance(style.examples, str):
            raise StylekitError("A style's examples are a list. Put the one in [brackets].")
        examples = [text for text in sentences_in(style.examples, "examples") if text.strip()]
        if not (style.name or style.description.strip() or examples):
            raise StylekitError("The style needs a name, a description or some examples.")
        return replace(
            style,
            examples=tuple(self.by_protocol(examples) if protocol else examples),
            controls=self._controls(style.controls),
            source=self._source(style),
        )

    def rewriter(self, **decoding: Any) -> Rewriter:
        """Return the system with its rerankers, and with any `decoding` settings that are not None.

        The settings are such as `beam` and `strength`. Every system takes a `batch_size`.
        """
        changes = {name: value for name, value in decoding.items() if value is not None}
        own = self.system.decoding_settings()
        group_size = None if "batch_size" in own else changes.pop("batch_size", None)
        for name in changes.keys() - own.keys():
            raise StylekitError(f"{self.config.system.label} has no {name}, as a [model] has.")
        with self.config.naming_files():
            system = self.system.with_decoding(**changes)
        check_reranking(self.config, system)
        rewriter = Rewriter(system, self.config.system.label, self.config.seed, self._own_reranker)
        return replace(rewriter, group_size=group_size) if group_size else rewriter

    def load_reranker(self, corpus: Corpus | None) -> Reranker:
        """Build the run's rerankers, reusing any weights that its folder stores.

        Args:
            corpus: Training text, for rerankers that learn from it. None if all are pretrained.
        """
        check_stored_judges(self.config, "rerank", self.files.path, self.trusted)
        reranker = Reranker(self.config.rerank)
        if corpus and self.config.rerank:
            corpus = without_held_out(self.config, corpus)
        is_stored = self.files.rerankers.exists()
        with own_cache(read_reranker_state(self.files).cached if is_stored else {}):
            reranker.prepare(corpus, self.device)
        return reranker

    def by_protocol(self, lines: Iterable[str]) -> list[str]:
        """Change each line as the dataset changed the training text: to lower case, for example."""
        return list(map(self._data.build_dataset().apply_protocol, lines))

    def note_protocol(self, lines: list[str]) -> None:
        """Warn if `by_protocol` would change any of the lines."""
        with suppress(StylekitError):  # its dataset may be a plugin that is not here
            changed = zip(lines, self.by_protocol(lines), strict=True)
            if any(old.split() != new.split() for old, new in changed):
                log.warning(
                    "The training text was changed by a protocol. --protocol does the same."
                )

    @cached_property
    def _data(self) -> Config:
        with self.record.explaining_plugins(self.trusted):
            return self.recipe.only("dataset").resolve()

    @cached_property
    def _own_reranker(self) -> Reranker | None:
        if not self.config.rerank:
            return None
        if self.files.rerankers.exists():
            return self.load_reranker(read_reranker_state(self.files).corpus)
        try:  # the run was trained without them
            corpus = self._data.load_corpus()
        except StylekitError as error:
            with suppress(StylekitError):  # a pretrained one needs no text
                return self.load_reranker(None)
            raise StylekitError(
                f"{error}\nRerankers are given the training text. {without_rerankers(self.config)}"
            ) from error
        return self.load_reranker(corpus)

    def _source(self, to: Style) -> str:
        """The style of the input: the one given, or else the only one that leads to the target."""
        known = self.manifest["styles"]
        if to.source and to.source not in known:
            valid = choices(to.source, known)
            raise StylekitError(f"This run has no style {to.source!r} to rewrite from. {valid}")
        sources = [source for source, target in self.directions if target == to.name]
        return to.source or (sources[0] if len(sources) == 1 else "")

    def _controls(self, given: Columns) -> Columns:
        """Values for all the controls that the run was trained with, and for no others."""
        for name in given.keys() - self.controls.keys():
            raise StylekitError(f"This run has no control {name!r}. {choices(name, self.controls)}")
        controls = {}
        for name, known in self.controls.items():
            if name not in given and known:
                log.warning(
                    "The control %r is not given, so it is %r, its commonest.", name, known[0]
                )
            values = {*filter(None, map(str.strip, given.get(name, known[:1])))}
            for value in values - {*known}:
                listed = {part.strip() for part in value.split(",")}
                if listed <= {*known}:
                    values = values - {value} | listed
                elif len(known) < MOST_VALUES:
                    log.warning(
                        "No training row has %s = %r. %s", name, value, choices(value, known)
                    )
            controls[name] = sorted(values)
        return controls
