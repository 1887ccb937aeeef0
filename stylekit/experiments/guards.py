"""What may be done with a stored [system], which may be a stranger's."""

from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError
from stylekit.recipe.options import keyed_parts, options_of, to_toml, walk
from stylekit.recipe.recipe import Recipe
from stylekit.registry import Part, systems


def check_stored_system(recipe: Recipe, stored: Recipe, folder: Path, trusted: bool) -> None:
    """Refuses a `--set` that would do nothing, and a guarded option that the user has not seen."""
    given = recipe.layers[len(stored.layers) :]
    changed = [key for layer in given for key, value in walk(layer.value) if not _has_keys(value)]
    before = dict(walk(stored.layers[0].value))
    parts = {
        k: part for k, part in keyed_parts(recipe.system, "system") if part.registry is systems
    }
    for_fit = [f"{key}.{name}." for key, part in parts.items() for name in part.plugin.fit_options]
    for key in changed:
        if f"{key}.".startswith(tuple(for_fit)):
            raise StylekitError(f"--set {key}: Only a new run can change that.")
    for key, part in parts.items():
        if before.get(f"{key}.name") != part.name:
            raise StylekitError(f"--set {key}: A finished run's system cannot be replaced.")
        if trusted or f"{key}.".startswith(tuple(for_fit)):  # a teacher is never asked again
            continue
        _check_guarded(part, key, changed, folder)


def check_stored_judges(
    recipe: Recipe, stored: Recipe, section: str, folder: Path, trusted: bool
) -> None:
    """The same, for a system that a metric or a reranker asks."""
    given = [layer for layer in recipe.layers if layer.origin != stored.layers[0].origin]
    changed = [key for layer in given for key, value in walk(layer.value) if not _has_keys(value)]
    for key, part in keyed_parts(getattr(recipe, section), section):
        if part.registry is systems and not trusted:
            _check_guarded(part, key, changed, folder)


def _check_guarded(part: Part[Any], key: str, changed: list[str], folder: Path) -> None:
    plugin: type = part.plugin  # mypy does not take type[Any] as hashable
    for name in part.plugin.guarded_options:
        value, default = part.options[name], options_of(plugin)[name].default
        if value != default and f"{key}.{name}" not in changed:
            raise StylekitError(
                f"{folder} has {key}.{name} = {to_toml(value)!r}, and a run folder may be a "
                "stranger's. If you trust it, add --trust-plugins (trust_plugins=True in "
                "Python). Or give the value yourself, with --set."
            )


def _has_keys(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)
