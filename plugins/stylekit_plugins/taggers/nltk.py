"""The tagger that the paper used."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import stylekit

MODEL = "averaged_perceptron_tagger_eng"


class NltkTagger(stylekit.Tagger):
    """NLTK's averaged perceptron for English, from NLTK's own data folders.

    It gives Penn Treebank tags, and is the tagger that Hao et al. (2020) used. To get its model:

        python -m nltk.downloader averaged_perceptron_tagger_eng

    Paper: Bird, Klein and Loper (2009), Natural Language Processing with Python
    """

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        return [[tag for _, tag in self._tagger.tag(list(sentence))] for sentence in sentences]

    def version(self) -> str:
        model = repr((self._tagger.model.weights, self._tagger.tagdict))
        return f"{version('nltk')} {hashlib.sha256(model.encode()).hexdigest()}"

    @cached_property
    def _tagger(self) -> Any:
        from nltk.tag import PerceptronTagger

        try:
            return PerceptronTagger()
        except LookupError as error:
            raise stylekit.StylekitError(
                f"NLTK's tagger model is missing. Get it with `python -m nltk.downloader {MODEL}`, "
                "or set NLTK_DATA to a folder that has it. The tagger 'lexicon' needs no download."
            ) from error
