"""Turning a user's mistake into one message and a status, with no traceback."""

import os
import signal
import sys
from typing import Any

import click

from stylekit.errors import Interrupted, StylekitError


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from stylekit.reporting.console import messages_shown, printable

        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a terminal that lacks a character shows its code
                stream.reconfigure(errors="backslashreplace")
        try:
            with messages_shown():
                return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            click.echo(str(stop) or "Stopped.", err=True)
            ctx.exit(128 + (stop.signal if isinstance(stop, Interrupted) else signal.SIGINT))
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone, as after `| head`
        except Exception as error:
            message = explain(error)
            if message is None or os.environ.get("STYLEKIT_DEBUG"):
                raise
            raise click.ClickException(printable(message)) from error


def explain(error: Exception) -> str | None:
    """A message for the user, or None for a fault in stylekit itself, which keeps its traceback."""
    from stylekit.registry import blame

    if isinstance(error, StylekitError):
        return str(error)
    if type(error).__name__ == "OutOfMemoryError" or "can't allocate memory" in str(error):
        advice = "Lower train.batch_tokens, search.batch_size or the sizes in [model]."
        return f"The memory has run out. {advice}\n{error}"
    if message := blame(error):
        return message
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None
