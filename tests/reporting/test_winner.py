"""The sentence that names the best system."""

from dataclasses import replace

import stylekit
from stylekit.reporting.formats import winner


def test_the_best_row_may_share_its_name():
    sources = [f"hey send me the letter number {n} now" for n in range(20)]
    references = [source.replace("hey", "please") for source in sources]
    results = [
        stylekit.score(sources, outputs, references, ["bleu"], name=name)
        for name, outputs in {"good": references, "bad": sources}.items()
    ]
    (table,) = stylekit.compare(results)._tables
    # As when two directions of a run have the same sentences.
    table.rows[1] = replace(table.rows[1], name="good")
    assert winner(table).startswith("good has the best bleu (100.00)")
