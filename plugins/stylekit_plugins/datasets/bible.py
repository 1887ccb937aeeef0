"""The King James and American Standard versions, which come with the `pythonbible` package."""

from pythonbible import Book, Version
from pythonbible.bible import get_bible

import stylekit

# The split of Carlson, Riddell and Rockmore (2018). Whole books, since verses echo within one.
DEV_BOOKS = {Book.KINGS_1, Book.ZEPHANIAH, Book.MARK, Book.COLOSSIANS}
TEST_BOOKS = {Book.JUDGES, Book.SAMUEL_1, Book.PHILIPPIANS, Book.HEBREWS}
VERSIONS = {"kjv": Version.KING_JAMES, "asv": Version.AMERICAN_STANDARD}


class Bible(stylekit.Dataset):
    """KJV and ASV verses, split by book. It needs no download.

    The King James and American Standard versions come from the `pythonbible` package. The books are
    split as in the paper: Judges, 1 Samuel, Philippians and Hebrews are test, and 1 Kings,
    Zephaniah, Mark and Colossians are dev.

    Paper: Carlson, Riddell and Rockmore (2018), https://arxiv.org/abs/1711.04731
    """

    def load(self) -> stylekit.Corpus:
        bibles = {
            style: get_bible(version, "plain_text_readers") for style, version in VERSIONS.items()
        }
        train: list[stylekit.Example] = []
        dev: list[stylekit.Example] = []
        test: list[stylekit.Example] = []
        splits = {book.value: dev for book in DEV_BOOKS} | {book.value: test for book in TEST_BOOKS}
        for verse in sorted(bibles["kjv"].get_verse_ids()):  # BBCCCVVV: book, chapter, verse
            texts = {style: _clean(bible.get_scripture(verse)) for style, bible in bibles.items()}
            if all(texts.values()):
                splits.get(verse // 1_000_000, train).append(stylekit.Example(texts))
        return stylekit.Corpus(list(VERSIONS), train, dev, test)


def _clean(verse: str) -> str:
    """Remove the brackets around words that the translators supplied, and keep the words."""
    return " ".join(verse.replace("[", "").replace("]", "").split())
