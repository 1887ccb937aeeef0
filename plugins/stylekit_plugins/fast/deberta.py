"""DeBERTa on sentences, without the relative positions that only a long text can have.

Each of its layers scores every token against every distance up to 256 in either direction, and then
picks out the few that occur. Leaving out the others changes only the rounding.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def near_positions_only(network: Any, length: int) -> Iterator[None]:
    """Have a DeBERTa read texts of up to `length` tokens faster. Any other network is unchanged."""
    layers = [module for module in network.modules() if hasattr(module, "pos_ebd_size")]
    # Beyond half of its span, DeBERTa numbers distances by their logarithms.
    if not layers or length > layers[0].pos_ebd_size // 2:
        yield
        return
    span = layers[0].pos_ebd_size
    encoder = network.base_model.encoder
    positions = encoder.get_rel_embedding()  # [2*span,H], for the distances from -span to span - 1
    vars(encoder)["get_rel_embedding"] = lambda: positions[span - length : span + length]
    for layer in layers:
        layer.pos_ebd_size = length
    try:
        yield
    finally:
        del vars(encoder)["get_rel_embedding"]
        for layer in layers:
            layer.pos_ebd_size = span
