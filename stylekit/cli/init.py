"""The command `stylekit init`, which writes a first recipe for a user's own data."""

import shlex
from pathlib import Path
from typing import Any

import click

from stylekit.cli import options

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("init")
@click.argument("file", required=False, type=EXISTING)
@click.option("--from", "source", required=True, metavar="COLUMN", help="The text to rewrite.")
@click.option(
    "--to",
    multiple=True,
    metavar="COLUMN",
    help="Text in the target style. Repeat it for further references.",
)
@click.option(
    "--dev", type=EXISTING, multiple=True, help="The corpus's own dev split.  [default: drawn]"
)
@click.option(
    "--test", type=EXISTING, multiple=True, help="The corpus's own test split.  [default: drawn]"
)
@click.option("--split-column", metavar="COLUMN", help="Names each row's split.  [default: found]")
@click.option("--no-split-column", is_flag=True, help="No column does, whatever it seems.")
@click.option("--styles", metavar="FROM,TO", help="The styles' names.  [default: the columns']")
@click.option(
    "--base",
    metavar="MODEL",
    help="The pretrained model to train.  [default: by language, data and hardware]",
)
@click.option(
    "--demonstrations",
    type=EXISTING,
    help="For text with no pairs: a table of a few that you typed, headed by the styles' names.",
)
@click.option(
    "--teacher",
    metavar="MODEL_OR_URL",
    help="The chat model that follows them, or its server.  [default: by language and hardware]",
)
@click.option("--teacher-model", metavar="NAME", help="That server's name for the model.")
@click.option("--api-key-env", metavar="VARIABLE", help="The variable that holds its key.")
@click.option(
    "--control", "controls", multiple=True, metavar="COLUMN", help="Says how to rewrite each row."
)
@click.option("--both-ways", is_flag=True, help="Learn the reverse direction too.")
@click.option("--text", metavar="COLUMN", help="With --style, for a table with no pairs.")
@click.option("--style", metavar="COLUMN", help="Its labels, of which --from and --to name two.")
@click.option(
    "--pairs/--no-pairs",
    default=None,
    help="Whether text files match line by line.  [default: by their words]",
)
@click.option("--no-header", is_flag=True, help="Columns go by number, from 1.")
@click.option("--language", metavar="CODE", help="Such as en or zh.  [default: by the text]")
@click.option("--sheet", help="The sheet to read, in a workbook.")
@click.option("--encoding", default="utf-8", help="The files' text encoding.")
@click.option(
    "--out", type=options.FILE, help="The recipe to write.  [default: FILE's name, as .toml]"
)
def command(no_header: bool, no_split_column: bool, **arguments: Any) -> None:
    """Write a recipe for your own data, with a model and metrics that suit it.

    FILE is a table. Without it, --from and --to name text files, with a sentence on each line.
    Then give --dev and --test once for each of those files, in the same order.

    Text with no pairs needs --demonstrations, and --to is then optional. Without them, this writes
    a table of demonstrations for you to fill in.
    """
    from stylekit.init.function import init_recipe
    from stylekit.reporting.console import printable

    arguments["split_column"] = arguments["split_column"] or not no_split_column
    written = init_recipe(header=not no_header, **arguments)
    if written.recipe:
        run = shlex.join(["stylekit", "run", written.recipe.as_posix()])
        next_step = f"Wrote {written.recipe}. Next: {run}"
    else:
        again = [*_typed(), "--demonstrations", str(written.demonstrations)]
        next_step = f"Fill it in. Next: {shlex.join(['stylekit', 'init', *again])}"
    for line in (*written.report, next_step):
        click.echo(printable(line))


def _typed() -> list[str]:
    """Return the arguments that this command was given, as they could be typed again."""
    context = click.get_current_context()
    words = []
    for parameter in context.command.params:
        name = parameter.name or ""
        if context.get_parameter_source(name) is not click.core.ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        if isinstance(parameter, click.Argument):
            words.append(str(value))
        elif isinstance(value, bool):
            words.append((parameter.opts if value else parameter.secondary_opts)[0])
        else:
            for item in value if parameter.multiple else [value]:
                words += [parameter.opts[0], str(item)]
    return words
