"""Runs the command as `python -m stylekit`."""

from stylekit.cli.process import start

start()
