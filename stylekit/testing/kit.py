"""Finding a plugin's kind, and running that kind's checks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import stylekit
from stylekit.contracts.sizes import Sizes
from stylekit.errors import StylekitError
from stylekit.hardware import forked_random_state, seed_everything
from stylekit.recipe.recipe import Recipe
from stylekit.registry import REGISTRIES, Part, construct, describe, source_file
from stylekit.testing import networks, parts, text
from stylekit.testing.faults import Fault
from stylekit.training.rehearsal import STAND_IN

CHECKS: dict[str, Callable[..., None]] = {
    "model": networks.check_model,
    "loss": networks.check_loss,
    "encoder": parts.check_encoder,
    "adjuster": parts.check_adjuster,
    "decoder": parts.check_decoder,
    "dataset": text.check_dataset,
    "metric": text.check_metric,
    "tokenizer": text.check_tokenizer,
    "tagger": text.check_tagger,
}


def check(plugin: type, /, **options: Any) -> None:
    """Raises `StylekitError` unless the class, built with these options, keeps its contract."""
    kinds = [each for each in REGISTRIES if issubclass(plugin, getattr(stylekit, each.contract))]
    if not kinds:
        bases = ", ".join(each.contract for each in REGISTRIES)
        raise StylekitError(f"{plugin.__name__} must be a subclass of one of stylekit's {bases}.")
    label = f"The {kinds[0].kind} {plugin.__name__}"
    build = partial(construct, plugin, label, options)
    _run(plugin, label, partial(CHECKS[kinds[0].kind], build))


def check_own_plugins(recipe: Recipe) -> Iterator[str]:
    """Checks those that do not come with stylekit, in the recipe's model. Yields their labels."""
    with forked_random_state():
        sizes = getattr(recipe.model(STAND_IN), "sizes", None)
    given = {"sizes": sizes} if isinstance(sizes, Sizes) else {}
    context: dict[str, dict[str, Any]] = {
        "encoder": given,
        "adjuster": given,
        "decoder": given,
        "loss": {"model": recipe.model},
    }
    top = [recipe.dataset, recipe.tokenizer, recipe.tagger, recipe.model, *recipe.metrics.values()]
    for part in _with_nested([*top, *(part for part, _ in recipe.losses.values())]):
        if not part.plugin.__module__.startswith("stylekit_plugins."):
            kind = part.registry.kind
            _run(part.plugin, part.label, partial(CHECKS[kind], part, **context.get(kind, {})))
            yield part.label


def _with_nested(values: list[Any]) -> Iterator[Part[Any]]:
    for value in values:
        if isinstance(value, Part):
            yield from _with_nested(list(value.options.values()))
            yield value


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
