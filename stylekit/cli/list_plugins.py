"""The command `stylekit list`, which describes the plugins and the shipped recipes."""

import inspect
import textwrap
from typing import TYPE_CHECKING

import click

from stylekit.errors import StylekitError

if TYPE_CHECKING:
    from stylekit.registry import Registry


@click.command("list")
@click.argument("kind", required=False)
@click.argument("name", required=False)
def command(kind: str | None, name: str | None) -> None:
    """Name the plugins and shipped recipes, list those of one KIND, or describe one in full."""
    from stylekit.recipe.files import find_recipe, shipped_recipes
    from stylekit.registry import REGISTRIES, find_registry

    if kind is None:
        for listed in REGISTRIES:
            click.echo(f"{listed.plural:<11} {', '.join(listed.names())}")
        click.echo(f"{'recipes':<11} {', '.join(shipped_recipes())}")
    elif kind in ("recipe", "recipes"):
        text = find_recipe(name).read_text("utf-8") if name else "\n".join(shipped_recipes())
        click.echo(text.rstrip())
    elif name:
        click.echo(_described(find_registry(kind), name, in_full=True))
    else:
        for each_name in (registry := find_registry(kind)).names():
            try:
                click.echo(_described(registry, each_name, in_full=False) + "\n")
            except StylekitError as error:
                click.echo(f"{each_name}  (broken)\n    {error}\n")


def _described(registry: "Registry", name: str, in_full: bool) -> str:
    import tomli_w

    from stylekit.recipe.schema import options_of, to_toml
    from stylekit.registry import Part

    plugin, defaults = registry.get(name), []
    for key, option in options_of(plugin).items():
        if option.required:
            defaults.append(f"{key}  (required)")
        else:
            value = option.default.name if isinstance(option.default, Part) else option.default
            defaults.append(" ".join(tomli_w.dumps({key: to_toml(value)}).split()))
    about = inspect.cleandoc(plugin.__doc__ or "")
    if not in_full:
        lines = [*about.splitlines()[:1], *defaults]
    else:
        lines = (
            [about, "", "Defaults:", *(f"    {line}" for line in defaults)] if defaults else [about]
        )
    return f"{name}  ({registry.source(name)})\n" + textwrap.indent("\n".join(lines), "    ")
