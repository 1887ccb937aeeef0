"""The errors that a user can mend. The command line prints them without a traceback."""

import difflib
import traceback
from collections.abc import Iterable


class StylekitError(Exception):
    """Something that the user gave is wrong. The message says what, and how to mend it."""


class BadKey(StylekitError):
    """A mistake in a recipe's key. `Config.naming_files` adds the name of the file that set it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}")
        self.key, self.message = key, message


class UnknownKey(StylekitError):
    """A recipe's table has a key that its plugin does not take."""


class UnknownPlugin(StylekitError):
    """A recipe names a plugin that is not installed, or that cannot be loaded."""


class UntrustedRun(StylekitError):
    """A run folder needs its own plugin files or addresses, and the user has not trusted it."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after a checkpoint was saved."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def choices(given: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid ones, or else all of them."""
    names = {name.lower(): name for name in valid}
    nearest = difflib.get_close_matches(given.lower(), names)
    if nearest:
        return f"Did you mean {' or '.join(repr(names[name]) for name in nearest)}?"
    if names:
        return f"Choose from: {', '.join(sorted(names.values()))}."
    return "There are none to choose from."


def describe(error: BaseException, file: str | None = None) -> str:
    """Put an exception in one line, with the last line of `file` that it passed through."""
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
