"""TextBlob's tagger, whose lexicon comes with the package."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution, version
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import stylekit


class LexiconTagger(stylekit.Tagger):
    """English Penn Treebank tags from a lexicon and suffix rules. It needs no download.

    It is the tagger of the Pattern library, as TextBlob ships it.

    Paper: De Smedt and Daelemans (2012), Pattern for Python
    """

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        find_tags, lexicon = _textblob()
        return [[tag for _, tag in find_tags(sentence, lexicon)] for sentence in sentences]

    def version(self) -> str:
        return version("textblob")


@cache
def _textblob() -> tuple[Any, dict[str, str]]:
    """Load only TextBlob's tagging module. The whole package would import NLTK and SciPy."""
    folder = Path(str(distribution("textblob").locate_file("textblob")))
    spec = spec_from_file_location("textblob._text", folder / "_text.py")
    assert spec and spec.loader  # noqa: PT018
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    lines = (folder / "en" / "en-lexicon.txt").read_text(encoding="utf-8").splitlines()
    entries = (line.split()[:2] for line in lines if line and not line.startswith(";;;"))
    return module.find_tags, dict(entries)
