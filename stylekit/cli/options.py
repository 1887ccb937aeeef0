"""Options that several commands share."""

import click

overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a recipe key. The value is TOML, or else a string.",
)
trust_plugins = click.option(
    "--trust-plugins", is_flag=True, help="Run the local plugin files that a run folder keeps."
)
