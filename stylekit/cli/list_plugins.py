import inspect

import click

from stylekit.errors import StylekitError


@click.command("list")
@click.argument("kind", required=False)
def command(kind: str | None) -> None:
    """Name the plugins and shipped recipes, or describe the plugins of one KIND."""
    from stylekit.recipe.layers import shipped_recipes
    from stylekit.registry import REGISTRIES, find_registry

    if kind is None:
        for each in REGISTRIES:
            click.echo(f"{each.plural:<11} {', '.join(each.names())}")
        click.echo(f"{'recipes':<11} {', '.join(shipped_recipes())}")
        return
    if kind in ("recipe", "recipes"):
        click.echo("\n".join(shipped_recipes()))
        return

    import tomli_w

    from stylekit.recipe.options import options_of, to_toml
    from stylekit.registry import Part

    registry = find_registry(kind)
    for name in registry.names():
        try:
            plugin = registry.get(name)
            options = options_of(plugin)
        except StylekitError as error:
            click.echo(f"{name}  (broken)\n    {error}\n")
            continue
        click.echo(f"{name}  ({registry.source(name)})")
        if summary := inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0]:
            click.echo(f"    {summary}")
        for key, option in options.items():
            if option.required:
                click.echo(f"    {key}  (required)")
            else:
                value = option.default.name if isinstance(option.default, Part) else option.default
                click.echo("    " + " ".join(tomli_w.dumps({key: to_toml(value)}).split()))
        click.echo()
