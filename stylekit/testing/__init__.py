"""The contract kit: it tries a plugin on made-up data, and says what to mend.

def test_it_keeps_its_contract():
    stylekit.testing.check(Gated, scale=0.5)
"""

from stylekit.testing.kit import check

__all__ = ["check"]
