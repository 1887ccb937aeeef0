"""The state that a model carries from one decoding step to the next."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from torch import Tensor


@dataclass(frozen=True)
class State:
    """The base class of decoding states.

    Subclass it as a frozen dataclass whose tensors have a row for each sentence. Fields may be
    tensors, other states, or tuples of them. Any other value is shared by all rows.
    """

    def select(self, rows: Tensor) -> Self:
        """Return the state of the given rows, so that search can reorder or drop hypotheses."""
        selected = {field.name: _select(getattr(self, field.name), rows) for field in fields(self)}
        return replace(self, **selected)


def _select(value: Any, rows: Tensor) -> Any:
    if isinstance(value, Tensor):
        return value.index_select(0, rows)
    if isinstance(value, State):
        return value.select(rows)
    if isinstance(value, tuple | list):
        return type(value)(_select(item, rows) for item in value)
    return value
