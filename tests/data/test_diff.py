import random
import time
from difflib import SequenceMatcher

from hypothesis import given
from hypothesis import strategies as st

import stylekit
from stylekit.reporting.edits import difference

TOKENS = st.lists(st.sampled_from("abcd"), max_size=30)


def kept(old, new):
    """Checks that the edits lead from `old` to `new`, and counts the tokens that they keep."""
    edits = stylekit.diff(old, new)
    assert [token for _, i, j, _, _ in edits for token in old[i:j]] == old
    written = [old[i:j] if change == "equal" else new[k:m] for change, i, j, k, m in edits]
    assert [token for tokens in written for token in tokens] == new
    return sum(j - i for change, i, j, _, _ in edits if change == "equal")


@given(old=TOKENS, new=TOKENS)
def test_sentences_get_difflibs_edits(old, new):
    assert stylekit.diff(old, new) == SequenceMatcher(None, old, new, autojunk=False).get_opcodes()


def test_a_long_text_stays_in_step_after_a_long_deletion_or_insertion():
    old = random.Random(0).choices(range(500), k=3000)
    new = [*old[700:2000], *["new"] * 400, *old[2000:]]
    assert kept(old, new) == 2300
    assert kept(["a"], ["b"] * 20_000) == kept(["b"] * 20_000, ["a"]) == 0


def test_a_repetitive_text_is_quick():
    started = time.process_time()
    assert kept(["ha"] * 3000, ["ha", "ha", "ho"] * 1000) > 1950
    assert time.process_time() - started < 2


def test_a_long_paragraph_has_only_its_changed_words_marked():
    sentences = [f"And the king gave {n} loaves unto the men of the city." for n in range(40)]
    old = " ".join(sentences)
    pieces = difference(old, old.replace("unto", "to"))
    assert [piece for piece in pieces if isinstance(piece, tuple)] == [(" unto", " to")] * 40
