"""Where a recipe's plugins come from, for its user to read and for a run to record."""

import logging
from collections.abc import Iterable
from typing import Any

from stylekit.registry import Part, origin, rivalry

log = logging.getLogger(__name__)


def origins_of(parts: Iterable[Part[Any]]) -> dict[str, dict[str, str]]:
    origins: dict[str, dict[str, str]] = {}
    for part in parts:
        origins.setdefault(part.registry.kind, {})[part.name] = origin(part)
    return origins


def note_rivals(parts: Iterable[Part[Any]]) -> None:
    """Says which plugin is used, for each name that a built-in shares."""
    for note in dict.fromkeys(filter(None, map(rivalry, parts))):
        log.info("%s", note)
