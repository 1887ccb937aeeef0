"""Finding a plugin's kind, and running that kind's checks."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import stylekit
from stylekit.contracts.sizes import STAND_IN, Sizes
from stylekit.errors import StylekitError, describe
from stylekit.experiments.checks import chosen_directions
from stylekit.hardware import forked_random_state, seed_everything
from stylekit.recipe.config import Config
from stylekit.recipe.keys import is_within
from stylekit.recipe.schema import options_of
from stylekit.registry import BUILT_IN, REGISTRIES, Part, construct, origin, source_file
from stylekit.testing import adjusters, networks, parts, systems, text
from stylekit.testing.faults import Fault

CHECKS: dict[str, Callable[..., None]] = {
    "system": systems.check_system,
    "model": networks.check_model,
    "loss": networks.check_loss,
    "encoder": parts.check_encoder,
    "adjuster": adjusters.check_adjuster,
    "decoder": parts.check_decoder,
    "dataset": text.check_dataset,
    "metric": text.check_metric,
    "tokenizer": text.check_tokenizer,
    "tagger": text.check_tagger,
    "tracker": systems.check_tracker,
}
# A later one's checks may use an earlier one's plugins, as a system's use the dataset.
ORDER = (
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
    """Raise `StylekitError` unless the class, built with these options, keeps its contract."""
    kinds = [kind for kind in REGISTRIES if issubclass(plugin, getattr(stylekit, kind.contract))]
    if not kinds:
        bases = ", ".join(kind.contract for kind in REGISTRIES)
        raise StylekitError(f"{plugin.__name__} must be a subclass of one of stylekit's {bases}.")
    label = f"The {kinds[0].kind} {plugin.__name__}"
    build = partial(construct, plugin, label, options)
    setting = []
    if issubclass(plugin, stylekit.Model):
        defaults = {name: option.default for name, option in options_of(plugin).items()}
        setting.append(plugin.own_tokenizer(defaults | options))
    _run(plugin, label, partial(CHECKS[kinds[0].kind], build, *setting))


def check_plugins(configs: Iterable[Config], built_ins: bool) -> None:
    """Check each of the user's plugins once, as a config first uses it.

    The built-ins are checked only if asked, since their pretrained networks are slow to check.
    """
    seen = set()
    for config in configs:
        for key, part in (pair for section in ORDER for pair in config.parts(section)):
            if part.label in seen:
                continue
            seen.add(part.label)
            kind = part.registry.kind
            if built_ins or origin(part) != BUILT_IN:
                setting = _setting(key, part, config)
                _run(part.plugin, part.label, partial(CHECKS[kind], part, *setting))
                log.info("%s keeps its contract.", part.label)
            elif kind == "adjuster":
                _run(part.plugin, part.label, partial(adjusters.warn_if_styleless, part))


def _setting(key: str, part: Part[Any], config: Config) -> list[Any]:
    """What a check takes from the config, in place of something made up."""
    kind = part.registry.kind
    if kind == "model":
        return [part.plugin.own_tokenizer(part.options)]
    if kind == "system":
        corpus = config.load_corpus()
        return [corpus, chosen_directions(config, corpus), config.metrics]
    if kind == "metric":  # it may know its styles by name
        return [config.load_corpus()]
    model = _model_beside(key, config)
    if model and kind in ("encoder", "adjuster", "decoder"):
        with forked_random_state():
            sizes = getattr(model(STAND_IN), "sizes", None)
        return [sizes] if isinstance(sizes, Sizes) else []
    return [model] if model and kind == "loss" else []


def _model_beside(key: str, config: Config) -> Part[Any] | None:
    """The model of the innermost system that holds a key, whether the run's own or a stage."""
    for place, part in config.parts():
        holds_key = part.registry.kind == "system" and (not place or is_within(key, [place]))
        if holds_key and isinstance(part.options.get("model"), Part):
            return part.options["model"]
    return None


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
