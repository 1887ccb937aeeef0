"""What a model remembers between decoding steps."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from torch import Tensor


@dataclass(frozen=True)
class State:
    """Subclass it as a frozen dataclass whose tensors have a row for each sentence.

    Fields may be tensors, other states, or tuples of them. Anything else is shared by all rows.
    """

    def select(self, rows: Tensor) -> Self:
        """The state of the given rows. Search uses it to follow beams and drop finished ones."""
        return replace(self, **{f.name: _select(getattr(self, f.name), rows) for f in fields(self)})


def _select(value: Any, rows: Tensor) -> Any:
    if isinstance(value, Tensor):
        return value.index_select(0, rows)
    if isinstance(value, State):
        return value.select(rows)
    if isinstance(value, tuple | list):
        return type(value)(_select(item, rows) for item in value)
    return value
