"""A plain function of the source and the output, as a metric."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from types import CodeType
from typing import Any

import numpy as np

from stylekit.contracts.metric import Metric
from stylekit.data.corpus import Task
from stylekit.errors import StylekitError

MOST_DEPTH = 5  # to which a fingerprint follows the functions and lists that a function uses


def metric_of(function: Callable[[str, str], float]) -> type[Metric]:
    """Return the class of a metric that is the mean of `function(source, output)`."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        inspect.signature(function).bind("source", "output")
    except TypeError as error:
        raise StylekitError(f"The metric {name} must take a source and an output.") from error
    digest = hashlib.sha256(_fingerprint(function, MOST_DEPTH).encode()).hexdigest()

    def score(source: str, output: str) -> float:
        value = function(source, str(output))
        if isinstance(value, bool | np.bool_):
            return 100.0 * value
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise StylekitError(
                f"The metric {name} must return a number. For {output!r:.80} it gave {value!r:.80}."
            )
        return float(value)

    class FromFunction(Metric):
        __doc__ = function.__doc__ or "A function of the source and the output."
        higher_is_better = getattr(function, "higher_is_better", True)

        def statistics(self, task: Task, outputs: Sequence[str]) -> np.ndarray:
            return np.array(list(map(score, task.sources, outputs)))

        def signature(self, task: Task) -> str:
            return f"function:{name}@{digest[:8]}"

    # Messages, and the registry, then know it by the user's own file and name.
    FromFunction.__module__ = getattr(function, "__module__", None) or __name__
    FromFunction.__qualname__ = name
    return FromFunction


def _fingerprint(value: Any, depth: int) -> str:
    """Describe a function by its code and the plain values that it uses.

    The scores of a function that has been edited, or given another threshold or word list, then
    share no column with its earlier ones. Any other object goes by its type alone.
    """
    parts: list[Any]
    if isinstance(value, str | bytes | Real | None):
        return repr(value)
    if isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, partial):
        parts = [value.func, value.args, list(value.keywords.items())]
    elif inspect.ismethod(value):
        parts = [value.__func__]
    elif inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        defaults = [value.__defaults__, list((value.__kwdefaults__ or {}).values())]
        parts = [value.__code__, defaults]
        parts += [own for _, own in sorted({**used.globals, **used.nonlocals}.items())]
    else:
        parts = [inspect.unwrap(value)] if hasattr(value, "cache_info") else []
    inner = [_fingerprint(part, depth - 1) for part in parts] if depth else []
    inner = sorted(inner) if isinstance(value, set | frozenset) else inner
    return type(value).__name__ + hashlib.sha256(" ".join(inner).encode()).hexdigest()
