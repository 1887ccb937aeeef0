"""From a recipe to its system and its rerankers, and from a run folder back to them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from stylekit.contracts.system import Context, System
from stylekit.errors import StylekitError
from stylekit.evaluation.reranking import Reranker
from stylekit.experiments.rewriting import RerankedSystem
from stylekit.neural.system import NeuralSystem
from stylekit.recipe.layers import read_layer
from stylekit.recipe.options import Labelled, UnknownPlugin
from stylekit.recipe.recipe import Recipe, recipe_from
from stylekit.runs.folder import RunFolder
from stylekit.runs.upgrades import stored_origins


def build_system(recipe: Recipe, context: Context) -> System:
    return recipe.system(context) if recipe.has_system else NeuralSystem(context, **recipe.network)


def _to_rewrite(recipe: Recipe, context: Context) -> NeuralSystem:
    """Without its losses, whose plugins need not be here."""
    sections = ("tokenizer", "tagger", "model", "train", "search")
    return NeuralSystem(
        context, losses=Labelled(), **{key: getattr(recipe, key) for key in sections}
    )


def load_system(folder: RunFolder, recipe: Recipe, context: Context) -> System:
    with plugins_needed(folder, context.trusted):
        system = recipe.system(context) if recipe.has_system else _to_rewrite(recipe, context)
    system.load(folder.system if recipe.has_system else folder.path)
    return system


def with_rerankers(recipe: Recipe, system: System, reranker: Reranker) -> RerankedSystem:
    label = recipe.system.label if recipe.has_system else recipe.model.label
    return RerankedSystem(system, label, reranker, recipe.seed)


def stored_recipe(folder: RunFolder, trust_plugins: bool) -> Recipe:
    """The run's own recipe. Its copies of local plugin files are run only if trusted."""
    manifest = folder.read_manifest()
    folder.require(folder.recipe, "which says what the system is")
    layer = read_layer(folder.recipe)
    layer.value["plugins"] = list(manifest["plugins"]) if trust_plugins else []
    for copy in layer.value["plugins"]:
        digest = hashlib.sha256((folder.path / copy).read_bytes()).hexdigest()
        if digest != manifest["plugins"][copy]:
            raise StylekitError(f"{folder.path / copy} has changed since the run was trained.")
    origins = stored_origins(manifest, layer.value)
    return replace(recipe_from(manifest["name"], [layer]), origins=origins)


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


def check_trained(folder: RunFolder) -> None:
    if (kind := folder.read_manifest()["kind"]) != "run":
        raise StylekitError(f"{folder.path} holds scores from `{kind}`, and no model.")
    if folder.fitted.exists() or folder.weights.exists():
        return
    if folder.checkpoint.exists() or not folder.metrics.exists():
        raise StylekitError(f"The run in {folder.path} is not finished. Use run --resume.")
    lost = folder.fitted if folder.system.exists() else folder.weights
    folder.require(lost, "so it cannot rewrite")


def load_partners(system: NeuralSystem, context: Context) -> list[NeuralSystem]:
    """The systems of the runs in search.ensemble."""
    partners = []
    for run in system.search.ensemble or ():
        try:
            check_trained(folder := RunFolder(run))
            if (recipe := stored_recipe(folder, context.trusted)).has_system:
                raise StylekitError(f"{run} is a [system], and not a [model].")
            partners.append(cast(NeuralSystem, load_system(folder, recipe, context)))
        except StylekitError as error:
            advice = "Give its new place, or set search.ensemble = false."
            raise StylekitError(f"search.ensemble: {error}\n{advice}") from error
    return partners


def join_ensemble(system: NeuralSystem, partners: list[NeuralSystem]) -> None:
    """Has the partners' models searched together with the system's."""
    for run, partner in zip(system.search.ensemble or (), partners, strict=True):
        ours, theirs = (
            (
                list(each.styles),
                each.features.tokenizer.vocabulary.tokens,
                each.features.tags.tokens,
            )
            for each in (system.rewriter, partner.rewriter)
        )
        for what, mine, its in zip(("styles", "words", "tags"), ours, theirs, strict=True):
            if mine != its:
                raise StylekitError(
                    f"search.ensemble: {run} has other {what}. The runs of an ensemble must have "
                    "the same data, tokenizer and tagger."
                )
        if lacking := set(system.targets) - set(partner.targets):
            raise StylekitError(f"search.ensemble: {run} does not write {min(lacking)!r}.")
    system.rewriter = replace(system.rewriter, partners=[p.rewriter.model for p in partners])
