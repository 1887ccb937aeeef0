from stylekit_prototypes import Prototypes

import stylekit


def test_it_keeps_its_contract():
    stylekit.testing.check(Prototypes, slots=4)
