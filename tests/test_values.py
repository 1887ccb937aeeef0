"""Lists, arrays and tables that a program passes in place of sentences."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stylekit
from stylekit.data.values import references_in, sentences_in

TEXTS = ["send the bill", "None"]


@pytest.mark.parametrize(
    "values",
    [
        iter(TEXTS),
        np.array(TEXTS),
        pd.Series(TEXTS, index=[7, 3]),
        pd.DataFrame({"text": TEXTS}),
        pa.table({"text": TEXTS}),
        pa.array(TEXTS),
    ],
)
def test_one_column_gives_its_cells(values):
    assert sentences_in(values, "lines") == TEXTS


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), "must have one column"),
        (pd.Series(["a", None]), r"lines\[1\] must be a string, not (nan|None)"),
        (["a", 3], r"lines\[1\] must be a string, not 3"),
        (None, "must be a list"),
        (str.upper, "must be a list"),
        ("a sentence", "in .brackets."),
    ],
)
def test_anything_else_is_refused_by_name(values, message):
    with pytest.raises(stylekit.StylekitError, match=message):
        sentences_in(values, "lines")


def test_an_empty_cell_is_no_reference():
    table = pd.DataFrame({"first": ["a", "b", None], "second": [np.nan, "c", "d"]})
    assert references_in(table, "references") == [["a"], ["b", "c"], ["d"]]
    assert references_in([pd.NA, ["a", None, ""], "b"], "references") == [[], ["a"], ["b"]]


def test_score_reads_tables_and_refuses_a_function_of_one_text():
    column = pd.DataFrame({"text": TEXTS})
    result = stylekit.score(column, column, column.assign(other=np.nan), ["chrf"])
    assert [row["references"] for row in result.sentences()] == [[text] for text in TEXTS]
    for metrics in (len, [len]):
        with pytest.raises(stylekit.StylekitError, match="must take a source and an output"):
            stylekit.score(TEXTS, TEXTS, metrics=metrics)
    with pytest.raises(stylekit.StylekitError, match="a result or its folder"):
        stylekit.compare([result, None])
