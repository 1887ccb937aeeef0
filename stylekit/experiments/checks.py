"""Finding a recipe's mistakes early: most before any data is read, and all before training."""

import logging
from collections.abc import Iterable
from typing import Any

from stylekit.contracts.system import Context, System
from stylekit.data.corpus import Corpus, Direction
from stylekit.errors import BadKey, StylekitError, choices
from stylekit.evaluation.reranking import Reranker
from stylekit.evaluation.scoring import Scorer
from stylekit.hardware import forked_random_state
from stylekit.recipe.config import Config
from stylekit.recipe.recipe import Recipe
from stylekit.registry import Part, adjusters, shadowing_note, systems, tokenizers

log = logging.getLogger(__name__)


def check_config(config: Config) -> None:
    """Build every plugin, and have the system and each of its stages check their options."""
    with forked_random_state(), config.naming_files():
        config.build_dataset()
        system = config.system(Context())
        system.check_setup()
        for key, part in config.parts("system"):
            if part.registry is systems and key != "system":
                try:
                    part(Context()).check_setup()
                except BadKey as error:
                    raise config.error("system", f"In one of its stages, {error}") from error
        Scorer(config.metrics).headline(config.train.keep_best)
        Reranker(config.rerank)
        check_reranking(config, system)
        _check_held_out(config, system)
        for tracker in config.trackers.values():
            tracker()


def _check_held_out(config: Config, system: System) -> None:
    if config.train.held_out:
        try:
            system.check_examples()
        except StylekitError as error:
            message = f"{config.system.label} cannot be tested on them. {error}"
            raise config.error("train.held_out", message) from error


def check_baselines(recipe: Recipe, config: Config) -> None:
    """Check each of a recipe's `baselines`, so that a mistake does not wait for the run's end."""
    for baseline in recipe.baselines(config.baselines or ()):
        check_config(baseline.resolve())


def check_reranking(config: Config, system: System) -> None:
    """Refuse rerankers that have no choice, if the user could give them one by setting a beam."""
    if config.rerank and "beam" in system.decoding_settings():
        try:
            system.check_candidates()
        except StylekitError as error:
            raise config.error("rerank", f"{error} {without_rerankers(config)}") from error


def without_rerankers(config: Config) -> str:
    """Return the advice on how to turn off the recipe's rerankers."""
    keys = " and ".join(f"rerank.{label}" for label in config.rerank)
    return f"To do without reranking, set {keys} to false."


def note_config(config: Config) -> None:
    """Point out what is valid, and yet may not be what the user meant."""
    parts = [part for _, part in config.parts()]
    note_shadowing(parts)
    if config.unread:
        unread = ", ".join(config.unread)
        stages = [key for key, part in config.parts() if part.name == "neural" and key != "system"]
        advice = f" The keys of its network go under {stages[-1]}." if stages else ""
        log.warning("%s has a [system], which does not read %s.%s", config.name, unread, advice)
    if config.dropped_losses:
        dropped = " and ".join(config.dropped_losses)
        log.info("Left out, since they are for the model that this one replaces: %s.", dropped)
    for part in parts:
        learns = part.registry is systems and part.plugin.fit is not System.fit
        if learns and part.plugin.load is System.load:
            log.warning("%s has no `load`, so what it learns ends with the run.", part.label)
    if config.rerank:
        _note_one_candidate(config)

    if any(part.registry is tokenizers and part.options.get("lowercase") for part in parts):
        for label, metric in config.metrics.items():
            if metric.options.get("lowercase") is False:
                log.warning(
                    "The model writes lower case, and metrics.%s counts that as a change. "
                    "Set its `lowercase` to true.",
                    label,
                )

    # A later parent that names another model empties [model], and the adjuster goes with it.
    own = [name for file in config.scope.files for name in adjusters.registered_by(file.module)]
    if own and config.get("model") and not any(part.registry is adjusters for part in parts):
        log.warning(
            'This model has no adjuster. To use yours, set model.adjuster = "%s" in the recipe '
            "that extends the others.",
            own[0],
        )


def _note_one_candidate(config: Config) -> None:
    try:
        with forked_random_state():
            config.system(Context()).check_candidates()
    except StylekitError as error:
        log.warning("%s gives its rerankers no choice. %s", config.system.label, error)


def note_shadowing(parts: Iterable[Part[Any]]) -> None:
    """Say which plugin is used, for each name that a built-in shares with another plugin."""
    for note in dict.fromkeys(filter(None, map(shadowing_note, parts))):
        log.info("%s", note)


def chosen_directions(config: Config, corpus: Corpus, tested: bool = True) -> list[Direction]:
    """Return the directions to train and test, headline first. A trial is not `tested`."""
    every = {str(direction): direction for direction in corpus.directions}
    names = config.train.directions
    for name in names or ():
        if name not in every:
            message = f"The data has no direction {name!r}. {choices(name, every)}"
            raise config.error("train.directions", message)
    directions = [every[name] for name in dict.fromkeys(names or every)]
    for split in ("dev", "test") if tested else ("dev",):
        if not corpus.tasks(split, directions):
            raise StylekitError(f"The {split} split has no sentence to rewrite.")
    return directions
