"""A trained model, loaded from its run folder."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from stylekit.contracts.model import Model
from stylekit.data.files import own_cache
from stylekit.decoding.rewriter import Rewriter
from stylekit.decoding.search import MOST_PENALTY
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Scorer
from stylekit.features import Featurizer
from stylekit.hardware import choose_device, forked_random_state
from stylekit.recipe.layers import Overrides, read_layer, under
from stylekit.recipe.options import UnknownPlugin
from stylekit.recipe.recipe import Recipe, recipe_from
from stylekit.recipe.settings import SearchSettings
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import movable_keys, weights_of
from stylekit.runs.rerankers import Materials, read_materials
from stylekit.runs.tensors import load_weights, read_tensors
from stylekit.runs.upgrades import stored_origins

# Anything else, but the new place of what has moved, would not fit the weights.
CHANGEABLE = ("search", "rerank", "seed", "plugins")
log = logging.getLogger(__name__)


class TrainedModel:
    """What `stylekit.load` returns."""

    def __init__(
        self,
        folder: str | Path,
        *,
        trust_plugins: bool = False,
        device: str = "auto",
        overrides: Overrides = (),
    ) -> None:
        files = RunFolder(folder)
        manifest = files.read_manifest()
        if manifest["kind"] != "run":
            raise StylekitError(
                f"{files.path} holds scores from `{manifest['kind']}`, and no model."
            )
        if not files.weights.exists() and (files.checkpoint.exists() or not files.metrics.exists()):
            raise StylekitError(f"The run in {files.path} is not finished. Use run --resume.")
        files.require(files.weights, "so it cannot rewrite")
        changeable, stored = (*CHANGEABLE, *movable(files)), stored_recipe(files, trust_plugins)
        self._files, self._recipe = files, stored.overridden(overrides, only=changeable)
        given = under(self._recipe.layers[len(stored.layers) :], "search")
        if not under(given, "ensemble"):
            for run, digest in zip(
                stored.search.ensemble or (), manifest.get("partners", ()), strict=False
            ):
                if RunFolder(run).weights.exists() and weights_of([run]) != [digest]:
                    raise StylekitError(
                        f"search.ensemble: The weights of {run} are not those that this run was "
                        "scored with. Name the runs to use, or set search.ensemble = false."
                    )
        with plugins_needed(files, trust_plugins):
            parts = self._recipe.tokenizer, self._recipe.tagger, self._recipe.model

        features = Featurizer(parts[0], parts[1])
        features.load(files.vocabularies)
        with forked_random_state():
            model = parts[2](features.counts(len(manifest["styles"])))
        load_weights(model, read_tensors(files.weights)[0], files.weights)
        where = choose_device(device)
        self._trusted = trust_plugins
        self._alone = Rewriter(
            model.to(where),
            features,
            manifest["styles"],
            manifest["usual_length"],
            where,
            self._recipe.seed,
        )
        targets = {target for _, target in manifest["directions"]}
        self.styles: list[str] = [style for style in manifest["styles"] if style in targets]

    def transfer(
        self,
        lines: Iterable[str],
        to: str,
        *,
        beam: int | None = None,
        batch_size: int | None = None,
        strength: float | None = None,
        protocol: bool = False,
    ) -> list[str]:
        """Rewrites each line in the style `to`. The search is the recipe's, unless given.

        `strength` runs from 0, which keeps the input, through 0.5, as trained, to 1. With
        `protocol`, each line is first changed as the training text was: lower-cased, for example.
        """
        if isinstance(lines, str):
            raise StylekitError("transfer takes a list of sentences. Put the one in [brackets].")
        search = self._search(to, beam, batch_size, strength)
        lines = self._by_protocol(lines) if protocol else list(lines)
        return self._rewriter.rewrite(lines, to, search)

    def _by_protocol(self, lines: Iterable[str]) -> list[str]:
        with plugins_needed(self._files, self._trusted):
            return list(map(self._recipe.dataset().apply_protocol, lines))

    def _note_protocol(self, lines: list[str]) -> None:
        with suppress(StylekitError):  # its dataset may be a plugin that is not here
            changed = zip(lines, self._by_protocol(lines), strict=True)
            if any(old.split() != new.split() for old, new in changed):
                log.warning(
                    "The training text was changed by a protocol. --protocol does the same."
                )

    @cached_property
    def _rewriter(self) -> Rewriter:
        recipe = self._recipe
        equip = partial(equipped, self._alone, recipe, self.styles, trust_plugins=self._trusted)
        if not recipe.rerank:
            return equip(Materials(None))
        if self._files.rerankers.exists():
            return equip(read_materials(self._files))
        try:  # the run had no rerankers, or is of the first release
            corpus = recipe.load_corpus()
        except StylekitError as error:
            with suppress(StylekitError):  # a pretrained one needs no text
                return equip(Materials(None))
            raise StylekitError(
                f"{error}\nRerankers are given the training text. {_without_rerankers(recipe)}"
            ) from error
        return equip(Materials(corpus))

    def _search(
        self, to: str, beam: int | None, batch_size: int | None, strength: float | None
    ) -> SearchSettings:
        if to not in self.styles:
            raise StylekitError(f"This model does not write {to!r}. {choices(to, self.styles)}")
        given: dict[str, float] = {}
        if beam is not None:
            given |= {"search.beam": beam, "search.sample": False}
        if batch_size is not None:
            given["search.batch_size"] = batch_size
        if strength is not None:
            given["search.strength"] = strength
        recipe = self._recipe.overridden(given, flags=dict.fromkeys(given, "transfer"))
        check_beam(recipe)
        return recipe.search


def equipped(
    rewriter: Rewriter,
    recipe: Recipe,
    targets: Iterable[str],
    materials: Materials,
    judge: Scorer | None = None,
    trust_plugins: bool = False,
) -> Rewriter:
    """With the recipe's ensemble and rerankers. `judge` is what will score the rewrites."""
    reranker = Reranker(recipe.rerank)
    with own_cache(materials.cached):
        reranker.prepare(materials.corpus, rewriter.device)
    if judge:
        check_beam(recipe)
        reranker.check_apart_from(judge)
    runs = recipe.search.ensemble or ()
    partners = [_partner(run, rewriter, set(targets), trust_plugins) for run in runs]
    rerank = reranker if reranker.metrics else None
    return replace(rewriter, seed=recipe.seed, partners=partners, rerank=rerank)


def check_beam(recipe: Recipe) -> None:
    if recipe.search.beam > 1 and recipe.search.length_penalty > MOST_PENALTY:
        raise recipe.error("search.length_penalty", f"It must be at most {MOST_PENALTY}.")
    if recipe.rerank and (recipe.search.beam == 1 or recipe.search.sample):
        message = "It chooses among a beam's rewrites. Set search.beam above 1, with no sampling."
        raise recipe.error("rerank", f"{message} {_without_rerankers(recipe)}")


def _without_rerankers(recipe: Recipe) -> str:
    keys = " and ".join(f"rerank.{name}" for name in recipe.rerank)
    return f"To do without reranking, set {keys} to false."


def _partner(run: Path, lead: Rewriter, targets: set[str], trust_plugins: bool) -> Model:
    try:
        other = TrainedModel(run, trust_plugins=trust_plugins, device=str(lead.device))
    except StylekitError as error:
        advice = "Give its new place, or set search.ensemble = false."
        raise StylekitError(f"search.ensemble: {error}\n{advice}") from error
    ours, theirs = (
        (list(each.styles), each.features.tokenizer.vocabulary.tokens, each.features.tags.tokens)
        for each in (lead, other._alone)
    )
    for what, mine, its in zip(("styles", "words", "tags"), ours, theirs, strict=True):
        if mine != its:
            raise StylekitError(
                f"search.ensemble: {run} has other {what}. The runs of an ensemble must have the "
                "same data, tokenizer and tagger."
            )
    if lacking := targets - set(other.styles):
        raise StylekitError(f"search.ensemble: {run} does not write {min(lacking)!r}.")
    return other._alone.model


@contextmanager
def plugins_needed(folder: RunFolder, trusted: bool) -> Iterator[None]:
    """Explains a plugin that is missing because the folder's own copies were not trusted."""
    try:
        yield
    except UnknownPlugin as error:
        if trusted or not (copies := folder.read_manifest()["plugins"]):
            raise
        raise StylekitError(
            f"{error}\n{folder.path} has its own copies of local plugins: {', '.join(copies)}. "
            "They are code. If you trust them, add --trust-plugins (trust_plugins=True in Python)."
        ) from error


def movable(folder: RunFolder) -> list[str]:
    """The keys that say where the run's tagger and pretrained networks are."""
    folder.read_manifest()  # which refuses what is no run folder
    folder.require(folder.recipe, "which says what the model is")
    stored = read_layer(folder.recipe).value
    return [key for name in ("tagger", "model") for key in movable_keys(stored.get(name, {}), name)]


def stored_recipe(folder: RunFolder, trust_plugins: bool) -> Recipe:
    """The run's own recipe. Its copies of local plugin files are run only if trusted."""
    manifest = folder.read_manifest()
    layer = read_layer(folder.recipe)
    layer.value["plugins"] = list(manifest["plugins"]) if trust_plugins else []
    for copy in layer.value["plugins"]:
        digest = hashlib.sha256((folder.path / copy).read_bytes()).hexdigest()
        if digest != manifest["plugins"][copy]:
            raise StylekitError(f"{folder.path / copy} has changed since the run was trained.")
    origins = stored_origins(manifest, layer.value)
    return replace(recipe_from(manifest["name"], [layer]), origins=origins)
