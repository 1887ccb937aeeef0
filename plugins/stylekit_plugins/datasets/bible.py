"""English versions of the Bible, which come with the `pythonbible` packages."""

from collections.abc import Sequence
from importlib import import_module
from typing import Literal

from pydantic import PositiveInt

import stylekit
from stylekit_plugins.datasets.splits import thinned

# The split of Carlson, Riddell and Rockmore (2018). Whole books, since verses echo within one.
DEV_BOOKS = (11, 36, 41, 51)  # 1 Kings, Zephaniah, Mark and Colossians
TEST_BOOKS = (7, 9, 50, 58)  # Judges, 1 Samuel, Philippians and Hebrews
# pythonbible's other packages give some verses the wrong numbers, or leave out what is quoted.
Version = Literal[
    "kjv", "asv", "akjv", "bwe", "dar", "leeser", "nheb", "rwebster", "tyn", "web", "wmth", "ylt"
]


class Bible(stylekit.Dataset):
    """Verses in several versions of the Bible, split by book. It needs no download.

    The books are split as in the paper: Judges, 1 Samuel, Philippians and Hebrews are test, and
    1 Kings, Zephaniah, Mark and Colossians are dev.

    Paper: Carlson, Riddell and Rockmore (2018), https://arxiv.org/abs/1711.04731

    Options:
        versions: The styles. All but "kjv" and "asv" need the extra [bibles]. "bwe" and "wmth" have
            only the New Testament, "tyn" that and the Pentateuch, and "leeser" only the Old.
        max_words: Leaves out a verse, in any split, if a version of it has more words than this.
        train_size: How many training verses to keep, evenly spaced. By default, all are kept.
    """

    def __init__(
        self,
        *,
        versions: Sequence[Version] = ("kjv", "asv"),
        max_words: PositiveInt | None = None,
        train_size: PositiveInt | None = None,
    ) -> None:
        self.versions = versions
        self.max_words = max_words
        self.train_size = train_size

    def load(self) -> stylekit.Corpus:
        bibles = {version: _verses(version) for version in self.versions}
        train: list[stylekit.Example] = []
        dev: list[stylekit.Example] = []
        test: list[stylekit.Example] = []
        splits = dict.fromkeys(DEV_BOOKS, dev) | dict.fromkeys(TEST_BOOKS, test)
        for verse in sorted({verse for verses in bibles.values() for verse in verses}):
            texts: dict[str, str] = {
                style: verses[verse] for style, verses in bibles.items() if verse in verses
            }
            if len(texts) > 1 and all(map(self._is_short_enough, texts.values())):
                splits.get(verse // 1_000_000, train).append(stylekit.Example(texts))
        return stylekit.Corpus(
            self.versions, thinned(train, self.train_size or len(train)), dev, test
        )

    def _is_short_enough(self, text: str) -> bool:
        return self.max_words is None or len(text.split()) <= self.max_words


def _verses(version: str) -> dict[int, str]:
    """Return a version's verses by their numbers, which are BBCCCVVV: book, chapter, verse."""
    try:
        # Not by `get_bible`, which looks for Tyndale's version under the wrong name.
        bible = import_module(f"pythonbible_{version}.plain_text_readers_bible").bible
    except ModuleNotFoundError as error:
        raise stylekit.StylekitError(
            f"The version {version!r} needs the extra [bibles]. In stylekit's clone, run: "
            "pip install '.[bibles]'"
        ) from error
    verses = {verse: _clean(bible.get_scripture(verse)) for verse in bible.get_verse_ids()}
    return {verse: text for verse, text in verses.items() if text}


def _clean(verse: str) -> str:
    """Remove the brackets around words that the translators supplied, and keep the words."""
    return " ".join(verse.replace("[", "").replace("]", "").split())
