"""Turning a user's mistake into one message and a status, with no traceback."""

import os
import signal
import sys
from typing import Any

import click

from stylekit.errors import Interrupted


class Commands(click.Group):
    """The group of all commands, which shows their messages and explains their failures."""

    def invoke(self, ctx: click.Context) -> Any:
        from stylekit.blame import explain
        from stylekit.reporting.console import messages_shown, printable

        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                # A file or a pipe gets UTF-8, where Windows would choose a code page. A terminal
                # that lacks a character shows its code.
                encoding = stream.encoding if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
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
