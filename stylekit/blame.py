"""Deciding whose fault an exception is, so that a user gets one message and no traceback."""

import traceback

from stylekit.errors import StylekitError, describe
from stylekit.registry import REGISTRIES

DEBUG_HINT = "Set STYLEKIT_DEBUG=1 to see the traceback."


def explain(error: Exception) -> str | None:
    """Return a message for the user, or None if the exception is a fault in stylekit itself."""
    if isinstance(error, StylekitError):
        return str(error)
    if type(error).__name__ == "OutOfMemoryError" or "can't allocate memory" in str(error):
        advice = "Lower train.batch_tokens, search.batch_size or the sizes in [model]."
        return f"The memory has run out. {advice}\n{error}"
    if message := blame(error):
        return f"{message}\n{DEBUG_HINT}"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None


def blame(error: BaseException) -> str | None:
    """Name the innermost plugin that an exception passed through, if there is one."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] in ("stylekit", "torch"):
            continue  # a method that a plugin only inherits
        for registry in REGISTRIES:
            if name := registry.name_of(type(frame.f_locals.get("self"))):
                place = f"{frame.f_code.co_filename}, line {line}"
                return f"The {registry.kind} {name!r} failed at {place}: {describe(error)}"
    return None
