"""Converting text to token ids and tag ids, and token ids back to text."""

import inspect
import sys
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from stylekit.contracts.sizes import Counts
from stylekit.contracts.tagger import Tagger
from stylekit.contracts.tokenizer import Tokenizer
from stylekit.data.files import cached, read_json, write_json
from stylekit.data.sentences import EncodedTexts
from stylekit.data.vocabulary import END, RESERVED, UNKNOWN, Vocabulary
from stylekit.errors import StylekitError
from stylekit.hardware import forked_random_state
from stylekit.neural.decoding.unknown import RareText
from stylekit.progress import Progress
from stylekit.recipe.schema import to_toml
from stylekit.registry import Part
from stylekit.runs import migrate

# Sentences that are tagged and cached at a time, so that an interrupted tagger loses little work.
CHUNK = 10_000
GROUP = 2000  # sentences that are handed to the tagger at a time, so that progress can be shown


class Featurizer:
    """Encodes text for a model, using a tokenizer, a tagger and their vocabularies."""

    def __init__(self, tokenizer: Part[Tokenizer], tagger: Part[Tagger]) -> None:
        self.tokenizer = tokenizer()
        self.tagger = tagger()
        self.tags = Vocabulary()
        self.rare_text: dict[str, RareText] = {}  # which of it to keep, by target style
        self.parts: dict[str, Part[Any]] = {"tokenizer": tokenizer, "tagger": tagger}

    def counts(self, styles: int) -> Counts:
        """Return the sizes that a model is built from, given the number of styles."""
        tags = len(self.tags) if self.tags.tokens else 0
        return Counts(words=len(self.tokenizer.vocabulary), tags=tags, styles=styles)

    def fit(self, texts: Sequence[str]) -> EncodedTexts:
        """Learn the token and tag vocabularies from the training text, and return it encoded."""
        self.tokenizer.fit(texts)
        return self.encode(texts, cache=True, learn_tags=True)

    def encode(
        self, texts: Sequence[str], cache: bool = False, learn_tags: bool = False
    ) -> EncodedTexts:
        """Tokenize and tag the texts, and return their ids.

        Args:
            texts: The sentences to encode.
            cache: Whether to use the disk cache for their tags.
            learn_tags: Whether new tags join the tag vocabulary. Otherwise they become UNKNOWN.
        """
        vocabulary = self.tokenizer.vocabulary
        word_ids = _Numbering(vocabulary.ids)
        tag_ids = _Numbering(self.tags.ids)
        tag_ids[""] = UNKNOWN
        ids = array("i")
        tags = array("i")
        starts = array("q", [0])
        progress = Progress("Preparing sentences", len(texts))
        for first in range(0, len(texts), CHUNK):
            chunk = texts[first : first + CHUNK]
            sentences = list(map(self.tokenizer.split, chunk))
            written = list(map(self.tokenizer.as_written, chunk, sentences))
            tagged = self._tag(written, cache, progress)
            progress.advance(first + len(sentences) - progress.done)
            for tokens, labels in zip(sentences, tagged, strict=True):
                ids.extend([*map(word_ids.__getitem__, tokens), END])
                tags.extend([*map(tag_ids.__getitem__, labels), END])
                starts.append(len(ids))
        if learn_tags:
            self.tags = Vocabulary([*self.tags.tokens, *tag_ids.new])
        tag_array = np.array(tags)
        tag_array[tag_array >= len(self.tags)] = UNKNOWN
        return EncodedTexts(
            np.array(ids), tag_array, np.array(starts), len(vocabulary), word_ids.new
        )

    def decode(self, ids: Iterable[int], texts: EncodedTexts, row: int) -> list[str]:
        """Return the tokens for `ids`, a rewrite of `texts[row]`, with its rare words restored."""
        source = texts[row].tolist()
        # A model that cannot copy writes UNKNOWN. The source's rare words fill those in order.
        rare_ids = (word for word in source if word >= texts.words)
        tokens = []
        for word in ids:
            if word >= texts.words:
                word = source[word - texts.words]
            elif word == UNKNOWN:
                word = next(rare_ids, UNKNOWN)
            if word >= texts.words:
                tokens.append(texts.rare[word - texts.words])
            elif word >= RESERVED:
                tokens.append(self.tokenizer.vocabulary[word])
        return tokens

    def source_tokens(self, texts: EncodedTexts, row: int) -> list[str]:
        """Return the tokens of the sentence `texts[row]`, without its END."""
        vocabulary = self.tokenizer.vocabulary
        return [
            vocabulary[word] if word < texts.words else texts.rare[word - texts.words]
            for word in texts[row][:-1].tolist()
        ]

    def has_known_word(self, texts: EncodedTexts, row: int) -> bool:
        """Return whether any word or number of the sentence `texts[row]` is in the vocabulary."""
        vocabulary = self.tokenizer.vocabulary
        known = (vocabulary[i] for i in texts[row].tolist() if RESERVED <= i < texts.words)
        return any(character.isalnum() for token in known for character in token)

    def save(self, folder: Path) -> None:
        """Write the tokenizer, the tag vocabulary and what is known of rare text to `folder`."""
        folder.mkdir(exist_ok=True)
        self.tokenizer.save(folder)
        write_json(folder / "tags.json", self.tags.tokens)
        rare_text = {style: asdict(rare) for style, rare in self.rare_text.items()}
        write_json(folder / "rare_text.json", rare_text)

    def load(self, folder: Path) -> None:
        """Restore what `save` wrote to `folder`."""
        self.tokenizer.load(folder)
        self.tags = Vocabulary(read_json(folder / "tags.json"))
        stored = migrate.read_rare_text(folder / "rare_text.json")
        self.rare_text = {style: RareText(**rare) for style, rare in stored.items()}

    def _tag(self, sentences: list[list[str]], cache: bool, progress: Progress) -> list[list[str]]:
        """Tag tokens without their spacing. A token that is only white space gets no tag."""
        stripped = [[token.strip() for token in tokens] for tokens in sentences]
        words = [[token for token in tokens if token] for tokens in stripped if any(tokens)]

        def tag_in_groups() -> list[list[str]]:
            tagged = []
            for first in range(0, len(words), GROUP):
                tagged += self._run_tagger(words[first : first + GROUP])
                progress.advance(len(tagged) - first)
            return tagged

        with forked_random_state():
            tagged = (
                cached("tags", self._cache_key(words), tag_in_groups) if cache else tag_in_groups()
            )
        labels = (label for sentence in tagged for label in sentence)
        return [[next(labels) if token else "" for token in tokens] for tokens in stripped]

    def _run_tagger(self, words: list[list[str]]) -> list[list[str]]:
        """Call the tagger, and check that it gave one string for each token."""
        tagged = list(self.tagger.tag(words) or ())
        try:
            valid = all(
                len(labels) == len(tokens) and all(isinstance(label, str) for label in labels)
                for labels, tokens in zip(tagged, words, strict=True)
            )
        except (TypeError, ValueError):
            valid = False
        if not valid:
            label = self.parts["tagger"].label
            raise StylekitError(
                f"{label} must give a list for each sentence, with one str for each token."
            )
        return tagged

    def _cache_key(self, words: list[list[str]]) -> list[object]:
        module = sys.modules[type(self.tagger).__module__]
        # A local file's module is named after its code; other code is read from its file.
        code = inspect.getsource(module) if getattr(module, "__spec__", None) else module.__name__
        return [to_toml(self.parts["tagger"]), code, self.tagger.version(), words]


class _Numbering(dict[str, int]):
    """A vocabulary's ids, extended with an id for each new token as it is first looked up."""

    def __init__(self, ids: dict[str, int]) -> None:
        super().__init__(ids)
        self.first_new = RESERVED + len(ids)
        self.new: list[str] = []

    def __missing__(self, token: str) -> int:
        self[token] = self.first_new + len(self.new)
        self.new.append(token)
        return self[token]
