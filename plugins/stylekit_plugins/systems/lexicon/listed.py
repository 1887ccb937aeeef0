"""Rules from a user's list."""

import logging
from collections.abc import Sequence
from pathlib import Path

import stylekit
from stylekit_plugins.systems.lexicon.casing import USUAL, Casing
from stylekit_plugins.systems.lexicon.rules import Rules, tokens_of
from stylekit_plugins.word_lists import NUMBER, read_entries

log = logging.getLogger("stylekit")


def read_list(path: Path, encoding: str, source: str, target: str) -> list[tuple[str, str]]:
    """Read a word list, and return each phrase with its replacement, which is "" for a deletion.

    Args:
        path: A text file or a spreadsheet.
        encoding: The encoding of a text file.
        source: The name of the source style, which may head the column of phrases.
        target: The name of the target style, which may head the column of replacements.
    """
    entries = read_entries(path, encoding, "system.encoding", [source, target])
    if not entries:
        raise stylekit.StylekitError(f"{path} has no words. Put one on each line.")
    pairs = [(entry.phrase, entry.partner) for entry in entries]
    line, phrase, replacement = entries[0]
    if not replacement and phrase[0].isupper() and any(new for _, new in pairs):
        log.warning(
            f"{path}, line {line}: {phrase!r:.60} is read as a phrase to delete. "
            "If it is a title, remove that line."
        )
    if all(NUMBER.fullmatch(new) for _, new in pairs):
        log.warning(f"{path}: Its second column is all numbers, and they replace the words.")
    deletions = sum(not new for _, new in pairs)
    log.info(f"{path}: {len(pairs) - deletions:,} replacements and {deletions:,} deletions.")
    return pairs


def rules_from(pairs: Sequence[tuple[str, str]], casing: Casing = USUAL) -> Rules:
    """Turn listed phrases and their replacements into rules.

    The first line that names a phrase wins. A phrase matches in any case, unless it is listed in
    capitals, like US.
    """
    lower_case = [
        # In "Awful,Great" the capitals only open the cells. In "Mobile,iPhone" one is the word's.
        (casing.lower(old), casing.lower(new) if new[1:].islower() or new.istitle() else new)
        for old, new in pairs
        if not old.isupper()
    ]
    rules: dict[str, str] = {}
    for phrase, replacement in (*pairs, *lower_case):
        rules.setdefault(" ".join(tokens_of(phrase)), replacement)
    return rules
