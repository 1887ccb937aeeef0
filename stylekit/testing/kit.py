"""Finding a plugin's kind, and running that kind's checks."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import stylekit
from stylekit.contracts.sizes import Sizes
from stylekit.errors import StylekitError
from stylekit.experiments.checks import chosen_directions
from stylekit.hardware import forked_random_state, seed_everything
from stylekit.neural.dry_run import STAND_IN
from stylekit.recipe.nesting import NEURAL
from stylekit.recipe.options import keyed_parts, options_of
from stylekit.recipe.recipe import Recipe
from stylekit.registry import BUILT_IN, REGISTRIES, Part, construct, describe, origin, source_file
from stylekit.testing import networks, parts, systems, text
from stylekit.testing.faults import Fault

CHECKS: dict[str, Callable[..., None]] = {
    "system": systems.check_system,
    "model": networks.check_model,
    "loss": networks.check_loss,
    "encoder": parts.check_encoder,
    "adjuster": parts.check_adjuster,
    "decoder": parts.check_decoder,
    "dataset": text.check_dataset,
    "metric": text.check_metric,
    "tokenizer": text.check_tokenizer,
    "tagger": text.check_tagger,
    "tracker": systems.check_tracker,
}
SECTIONS = (
    "dataset",
    "tokenizer",
    "tagger",
    "model",
    "metrics",
    "rerank",
    "losses",
    "system",
    "trackers",
)
log = logging.getLogger(__name__)


def check(plugin: type, /, **options: Any) -> None:
    """Raises `StylekitError` unless the class, built with these options, keeps its contract."""
    kinds = [each for each in REGISTRIES if issubclass(plugin, getattr(stylekit, each.contract))]
    if not kinds:
        bases = ", ".join(each.contract for each in REGISTRIES)
        raise StylekitError(f"{plugin.__name__} must be a subclass of one of stylekit's {bases}.")
    label = f"The {kinds[0].kind} {plugin.__name__}"
    build = partial(construct, plugin, label, options)
    setting = []
    if issubclass(plugin, stylekit.Model):
        defaults = {name: option.default for name, option in options_of(plugin).items()}
        setting.append(plugin.own_tokenizer(defaults | options))
    _run(plugin, label, partial(CHECKS[kinds[0].kind], build, *setting))


def check_plugins(recipes: Iterable[Recipe], built_ins: bool) -> None:
    """Checks each plugin once, as a recipe first uses it.

    stylekit's tests do that for its built-ins, whose pretrained networks are slow to check.
    """
    seen = set()
    for recipe in recipes:
        for part in recipe.parts(*SECTIONS):
            if part.label in seen:
                continue
            seen.add(part.label)
            kind = part.registry.kind
            if built_ins or origin(part) != BUILT_IN:
                _run(part.plugin, part.label, partial(CHECKS[kind], part, *_setting(part, recipe)))
                log.info("%s keeps its contract.", part.label)
            elif kind == "adjuster":
                _run(part.plugin, part.label, partial(parts.warn_if_styleless, part))


def _setting(part: Part[Any], recipe: Recipe) -> list[Any]:
    """What a check takes from the recipe in place of a made-up one."""
    if (kind := part.registry.kind) == "model":
        return [part.plugin.own_tokenizer(part.options)]
    if kind == "system":
        corpus = recipe.load_corpus()
        return [corpus, chosen_directions(recipe, corpus), recipe.metrics]
    if kind in ("encoder", "adjuster", "decoder"):
        with forked_random_state():
            sizes = getattr(_model_of(part, recipe)(STAND_IN), "sizes", None)
        return [sizes] if isinstance(sizes, Sizes) else []
    if kind == "metric":  # it may know its styles by name
        return [recipe.load_corpus()]
    return [_model_of(part, recipe)] if kind == "loss" else []


def _model_of(part: Part[Any], recipe: Recipe) -> Part[Any]:
    """That of the network which the part is in, whether the recipe's own or a stage."""
    for stage in recipe.parts("system"):
        if stage.name == NEURAL and any(inner == part for _, inner in keyed_parts(stage)):
            return stage.options["model"]
    return recipe.model


def _run(plugin: type, label: str, checks: Callable[[], None]) -> None:
    with forked_random_state():
        seed_everything(0)
        try:
            checks()
        except Fault as fault:
            raise StylekitError(f"{label} breaks its contract. {fault}") from None
        except StylekitError:
            raise
        except Exception as error:
            reason = describe(error, source_file(plugin))
            raise StylekitError(f"{label} fails on trial data: {reason}") from error
