"""Keeping a judge's verdicts on disk, since every run on a corpus asks about the same sources."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from stylekit.data.files import cached_each

T = TypeVar("T", bound=Hashable)


def remembered(
    judge: Sequence[Any], items: Sequence[T], score: Callable[[list[T]], Iterable[Any]]
) -> list[Any]:
    """Return each item's verdict, calling `score` only on those that the cache lacks.

    Args:
        judge: All that a verdict depends on beside its item, such as a `Judge`'s fingerprint.
        items: Texts, or tuples of them.
        score: Gives a JSON value for each of some distinct items, which come shortest first.
    """
    distinct = sorted(set(items), key=lambda item: (len(str(item)), str(item)))

    def compute(missing: list[int]) -> Iterable[tuple[int, Any]]:
        return zip(missing, score([distinct[index] for index in missing]), strict=True)

    verdicts = cached_each("verdicts", [[*judge, item] for item in distinct], compute)
    known = {distinct[index]: verdict for index, verdict in verdicts}
    return [known[item] for item in items]
