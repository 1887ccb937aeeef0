"""Another dataset's text, changed and split again as an experiment's protocol asks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

import stylekit
from stylekit import Example, Part
from stylekit_plugins.datasets.splits import draw, log

# What Keras's `Tokenizer` turns into spaces: every ASCII mark but the apostrophe.
KERAS_FILTER = str.maketrans(dict.fromkeys('!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~', " "))


class Protocol(stylekit.Dataset):
    """Another dataset, with its sources and references lower-cased, cut or split anew.

    It reproduces a paper's preprocessing. Every score's signature shows what was changed.

    Options:
        source: The dataset to change.
        lowercase: Puts all text in lower case.
        words: With "spaces", words end at white space. With "keras", any ASCII mark but the
            apostrophe ends one too, and is dropped.
        max_words: Longer texts are cut to this many words.
        min_words: An example that has a text of fewer words is dropped.
        split: Pools the splits, and draws train, dev and test in a ratio such as [8, 1, 1]. Further
            references are dropped.
        split_seed: The seed of that draw.
    """

    def __init__(
        self,
        *,
        source: Part[stylekit.Dataset],
        lowercase: bool = False,
        words: Literal["spaces", "keras"] = "spaces",
        max_words: PositiveInt | None = None,
        min_words: PositiveInt = 1,
        split: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None,
        split_seed: int = 0,
    ) -> None:
        self.source = source()
        self.split = split
        self.split_seed = split_seed
        self.lowercase = lowercase
        self.words = words
        self.max_words = max_words
        self.min_words = min_words

    def load(self) -> stylekit.Corpus:
        corpus = self.source.load()
        train, dev, test = map(self._changed, (corpus.train, corpus.dev, corpus.test))
        lost = sum(map(len, (corpus.train, corpus.dev, corpus.test))) - len(train + dev + test)
        if lost:
            log.info("Left out %d examples with a text of under %d words.", lost, self.min_words)
        if self.split:
            # Further references would make a test set of the few sentences that have them.
            pool = [replace(example, references={}) for example in train + dev + test]
            dev_size, test_size = (round(len(pool) * n / sum(self.split)) for n in self.split[1:])
            drawn = draw(pool, {"test": test_size, "dev": dev_size}, self.split_seed)
            train = drawn["train"]
            dev = drawn["dev"]
            test = drawn["test"]
        signature = "|".join(filter(None, [corpus.signature, self._signature()]))
        return replace(corpus, train=train, dev=dev, test=test, signature=signature)

    def apply_protocol(self, text: str) -> str:
        return self._text(self.source.apply_protocol(text))

    def _changed(self, examples: Sequence[Example]) -> list[Example]:
        """Apply the protocol to each example, and drop any with a text that is too short."""
        changed = []
        for example in examples:
            texts = {style: self._text(text) for style, text in example.texts.items()}
            if all(len(text.split()) >= self.min_words for text in texts.values()):
                references = {
                    style: list(filter(None, map(self._text, originals)))
                    for style, originals in example.references.items()
                }
                changed.append(Example(texts, references, example.columns))
        return changed

    def _text(self, text: str) -> str:
        text = text.lower() if self.lowercase else text
        text = text.translate(KERAS_FILTER) if self.words == "keras" else text
        return " ".join(text.split()[: self.max_words])

    def _signature(self) -> str:
        fields = ["text:lowercase"] if self.lowercase else []
        fields.append(f"words:{self.words}")
        if self.max_words:
            fields.append(f"max_words:{self.max_words}")
        if self.min_words > 1:
            fields.append(f"min_words:{self.min_words}")
        if self.split:
            ratio = "/".join(f"{n:g}" for n in self.split)
            fields.append(f"split:{ratio}@{self.split_seed}")
        return "|".join(fields)
