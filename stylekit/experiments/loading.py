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
from stylekit.data.corpus import Columns, Corpus
from stylekit.data.files import own_cache
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.reranking import Reranker
from stylekit.experiments.building import (
    check_trained,
    join_ensemble,
    load_partners,
    load_system,
    plugins_needed,
    stored_recipe,
    with_rerankers,
)
from stylekit.experiments.checks import check_beam, without_rerankers
from stylekit.experiments.guards import check_stored_judges, check_stored_system
from stylekit.experiments.rewriting import RerankedSystem
from stylekit.hardware import choose_device
from stylekit.neural.checks import check_search
from stylekit.neural.system import NeuralSystem
from stylekit.recipe.layers import Overrides, under
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import movable_keys, weights_of
from stylekit.runs.rerankers import read_materials

log = logging.getLogger(__name__)


class LoadedRun:
    """`also` names further keys that the command may change."""

    def __init__(
        self,
        folder: str | Path,
        trusted: bool = False,
        device: str = "auto",
        overrides: Overrides = (),
        also: Sequence[str] = (),
    ) -> None:
        self.files = files = RunFolder(folder)
        check_trained(files)
        self.manifest, self.stored = files.read_manifest(), stored_recipe(files, trusted)
        # Anything else, but the new place of what has moved, would not fit the weights.
        own = ["system"] if self.stored.has_system else ["search", *_movable(self.stored)]
        changeable = (*also, *own, "rerank", "seed", "plugins")
        self.recipe = recipe = self.stored.overridden(overrides, only=changeable)
        given = recipe.layers[len(self.stored.layers) :]
        self.device, self._checked = choose_device(device), set[str]()
        self.context = Context(recipe.seed, str(self.device), trusted)
        with plugins_needed(files, trusted):
            if recipe.has_system:
                check_stored_system(recipe, self.stored, files.path, trusted)
            elif self.stored.has_system:
                raise StylekitError("--set system: A finished run's system cannot be removed.")
            elif not under(under(given, "search"), "ensemble"):
                self._check_partners()
        self.system = load_system(files, recipe, self.context)
        targets = {target for _, target in self.manifest["directions"]}
        self.controls: dict[str, list[str]] = self.manifest.get("controls", {})  # with their values
        self.styles: list[str] = [style for style in self.manifest["styles"] if style in targets]

    def style(self, to: str | Style) -> Style:
        style = Style(to) if isinstance(to, str) else to
        if style.name not in self.styles and (isinstance(to, str) or style.name):
            valid = choices(style.name, self.styles)
            raise StylekitError(f"This model does not write {style.name!r}. {valid}")
        if isinstance(style.examples, str):
            raise StylekitError("A style's examples are a list. Put the one in [brackets].")
        if not (style.name or style.description.strip() or style.examples):
            raise StylekitError("The style needs a name, a description or some examples.")
        return replace(style, controls=self._controls(style.controls))

    def rewriter(
        self,
        beam: int | None = None,
        batch_size: int | None = None,
        strength: float | None = None,
        engine: str | None = None,
        precision: str | None = None,
    ) -> RerankedSystem:
        """With the recipe's search, unless given."""
        given: dict[str, Any] = {"beam": beam, "batch_size": batch_size, "strength": strength}
        given |= {"engine": engine, "precision": precision}
        given = {key: value for key, value in given.items() if value is not None}
        keys = {f"search.{key}": value for key, value in given.items()}
        if (asked := repr(keys)) not in self._checked:  # which takes longer than a short sentence
            self.recipe.overridden(keys, flags=dict.fromkeys(keys, "transfer")).to_table("search")
            self._checked.add(asked)
        if isinstance(self.system, NeuralSystem):
            changes = given if beam is None else given | {"sample": False}
            self.check_search(**changes)
            reranked = self._reranked  # first, since it gives the system its partners
            return replace(reranked, system=self.system.with_search(**changes))
        if lacking := [key for key in given if key != "batch_size"]:
            raise StylekitError(
                f"{self.recipe.system.label} has no {lacking[0]}, as a [model] has."
            )
        return replace(self._reranked, group=batch_size or self._reranked.group)

    def check_search(self, **changes: Any) -> None:
        if isinstance(self.system, NeuralSystem):
            with self.recipe.blamed(), plugins_needed(self.files, self.context.trusted):
                check_search(search := replace(self.system.search, **changes))
                check_beam(self.recipe, search)

    def with_rerankers(self, recipe: Recipe, corpus: Corpus | None) -> RerankedSystem:
        """And with its ensemble. `corpus` is the text that the rerankers learn from."""
        check_stored_judges(recipe, self.stored, "rerank", self.files.path, self.context.trusted)
        reranker = Reranker(recipe.rerank)
        stored = self.files.rerankers.exists()
        with own_cache(read_materials(self.files).cached if stored else {}):
            reranker.prepare(corpus, self.device)
        if isinstance(system := self.system, NeuralSystem):
            join_ensemble(system, load_partners(system, self.context))
        return with_rerankers(recipe, system, reranker)

    def by_protocol(self, lines: Iterable[str]) -> list[str]:
        with plugins_needed(self.files, self.context.trusted):
            return list(map(self.recipe.dataset().apply_protocol, lines))

    def note_protocol(self, lines: list[str]) -> None:
        with suppress(StylekitError):  # its dataset may be a plugin that is not here
            changed = zip(lines, self.by_protocol(lines), strict=True)
            if any(old.split() != new.split() for old, new in changed):
                log.warning(
                    "The training text was changed by a protocol. --protocol does the same."
                )

    @cached_property
    def _reranked(self) -> RerankedSystem:
        recipe = self.recipe
        if not recipe.rerank:
            return self.with_rerankers(recipe, None)
        if self.files.rerankers.exists():
            return self.with_rerankers(recipe, read_materials(self.files).corpus)
        try:  # the run had no rerankers, or is of the first release
            corpus = recipe.load_corpus()
        except StylekitError as error:
            with suppress(StylekitError):  # a pretrained one needs no text
                return self.with_rerankers(recipe, None)
            raise StylekitError(
                f"{error}\nRerankers are given the training text. {without_rerankers(recipe)}"
            ) from error
        return self.with_rerankers(recipe, corpus)

    def _controls(self, given: Columns) -> Columns:
        """All that the run was trained with, and no others."""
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
                if {*known} >= (parts := {part.strip() for part in value.split(",")}):
                    values = values - {value} | parts
                elif len(known) < MOST_VALUES:
                    log.warning(
                        "No training row has %s = %r. %s", name, value, choices(value, known)
                    )
            controls[name] = sorted(values)
        return controls

    def _check_partners(self) -> None:
        runs, digests = self.stored.search.ensemble or (), self.manifest.get("partners", ())
        for run, digest in zip(runs, digests, strict=False):
            if RunFolder(run).weights.exists() and weights_of([run]) != [digest]:
                raise StylekitError(
                    f"search.ensemble: The weights of {run} are not those that this run was "
                    "scored with. Name the runs to use, or set search.ensemble = false."
                )


def _movable(stored: Recipe) -> list[str]:
    """The keys that say where the run's tagger and pretrained networks are."""
    table = stored.layers[0].value
    return [key for name in ("tagger", "model") for key in movable_keys(table.get(name, {}), name)]
