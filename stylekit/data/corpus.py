"""Text in several styles, as a dataset hands it over."""

import hashlib
import itertools
import json
import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from stylekit.errors import StylekitError, choices

SPLITS = ("train", "dev", "test")
MAX_STYLE = 60  # the most characters in a style's name
STYLE_EXAMPLES = 16  # the sentences that stand for a style, where it is given by examples
Columns = Mapping[str, Sequence[str]]  # the values of each, as in {"strategy": ["growth"]}


def check_style_name(style: str) -> None:
    """Refuse a style's name that could not be part of a file's name."""
    if not re.fullmatch(rf'[^\x00-\x1f/\\:*?"<>|]{{1,{MAX_STYLE}}}', style):
        raise StylekitError(
            f"The style {style!r} needs a name that can be in a file name: "
            f'at most {MAX_STYLE} characters, and none of / \\ : * ? " < > |.'
        )


def as_lists(table: Columns) -> Columns:
    """Put each lone string in a list, since it would otherwise be read as its letters."""
    if not table or not any(isinstance(value, str) for value in table.values()):
        return table
    return {key: [each] if isinstance(each, str) else each for key, each in table.items()}


@dataclass(frozen=True, slots=True)
class Example:
    """One meaning, in one style (no pairs) or in several.

    Each of `texts` can be a source, and is a reference for the others. `references` holds further
    right answers for a style. A style that has only references is never a source. `columns`
    holds what else is known of it: its controls, and anything to break scores down by.
    """

    texts: Mapping[str, str]
    references: Mapping[str, Sequence[str]] = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "references", as_lists(self.references))
        object.__setattr__(self, "columns", as_lists(self.columns))

    def answers(self, style: str) -> list[str]:
        """Return every reference in a style: the example's own text, and then any others."""
        own = [self.texts[style]] if style in self.texts else []
        return [*own, *self.references.get(style, ())]


class Direction(NamedTuple):
    """From one style to another. Its text, such as "kjv-asv", names it in recipes and results."""

    source: str
    target: str

    def __str__(self) -> str:
        name = f"{self.source}-{self.target}"
        # With the styles "no" and "no-no", both directions would have that name.
        is_ambiguous = self.source != self.target and name == f"{self.target}-{self.source}"
        return f"{self.source}-to-{self.target}" if is_ambiguous else name


@dataclass(frozen=True)
class Task:
    """The sentences to rewrite in one direction. `references[i]` lists sentence i's answers."""

    direction: Direction
    sources: Sequence[str]
    references: Sequence[Sequence[str]]
    signature: str = ""  # how the corpus changed its text, as in `Corpus.signature`
    columns: Sequence[Columns] = ()  # each sentence's columns, if any sentence has some
    controls: Sequence[str] = ()  # the names of the columns that are controls

    def controls_of(self, row: int) -> Columns:
        """Return one sentence's values of the controls."""
        columns = self.columns[row] if self.columns else {}
        return {name: columns.get(name, ()) for name in self.controls}

    @property
    def has_references(self) -> bool:
        """Whether every sentence has a reference."""
        return all(self.references)

    def identity(self) -> str:
        """Return a hash of the test set, whatever its styles' names or its references' order."""
        references = [sorted(map(str.strip, row)) for row in self.references]
        target = None if self.has_references else self.direction.target
        content = [[source.strip() for source in self.sources], references, target]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def thinned(self, size: int) -> "Task":
        """Return at most `size` sentences, evenly spaced so that they stand for the whole."""
        total = len(self.sources)
        return self.only([i * total // min(size, total) for i in range(min(size, total))])

    def sampled(self, size: int | None) -> "Task":
        """Return the sentences of `sample_rows`, or all of them if `size` is None."""
        return self if size is None else self.only(self.sample_rows(size))

    def sample_rows(self, size: int) -> list[int]:
        """Return the `size` rows with the lowest hashes, so a larger sample holds a smaller one."""
        hashes = [hashlib.sha256(source.strip().encode()).digest() for source in self.sources]
        return sorted(sorted(range(len(hashes)), key=hashes.__getitem__)[:size])

    def only(self, kept: Sequence[int]) -> "Task":
        """Return the sentences in the given rows."""
        sources = [self.sources[i] for i in kept]
        references = [self.references[i] for i in kept]
        columns = [self.columns[i] for i in kept] if self.columns else ()
        return replace(self, sources=sources, references=references, columns=columns)


Rewrites = Sequence[tuple[Task, Sequence[str]]]  # tasks, each with an output for every source


@dataclass(frozen=True)
class Corpus:
    """Three splits. The first two styles are the source and target of the headline direction.

    A style may be only a name, with no text in any split. It is then a target, and never a source.
    """

    styles: Sequence[str]
    train: Sequence[Example]
    dev: Sequence[Example]
    test: Sequence[Example]
    # How the text was changed, such as "text:lowercase". Every score's signature repeats it.
    signature: str = field(default="", kw_only=True)
    # The examples' columns that say how each is to be rewritten. A system is told their values.
    controls: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        for name in ("styles", *SPLITS):  # a generator could be read only once
            object.__setattr__(self, name, list(getattr(self, name)))
        if len({style.casefold() for style in self.styles}) < max(2, len(self.styles)):
            advice = " Name a style that has no text with an empty list, as in polite = []."
            raise StylekitError(
                f"A corpus needs two or more different styles, not {self.styles}."
                + (advice if len(self.styles) == 1 else "")
            )
        for style in self.styles:
            check_style_name(style)
        names = Counter(str(Direction(*pair)) for pair in itertools.permutations(self.styles, 2))
        if max(names.values()) > 1:
            raise StylekitError(
                f"Two directions would both be called {names.most_common(1)[0][0]!r}. "
                "Rename a style, so that it has no hyphen."
            )
        for split in SPLITS:
            for number, example in enumerate(self.split(split), 1):
                if not (isinstance(example, Example) and isinstance(example.texts, Mapping)):
                    raise StylekitError(
                        f"Example {number} of the {split} split must be "
                        f"stylekit.Example({{style: text, ...}}), not {example!r:.80}."
                    )
                for style in (*example.texts, *example.references):
                    self._check(example, style, f"Example {number} of the {split} split")

    def _check(self, example: Example, style: str, where: str) -> None:
        if style not in self.styles:
            raise StylekitError(
                f"{where} has the style {style!r}. {choices(str(style), self.styles)}"
            )
        for text in example.answers(style):
            if not (isinstance(text, str) and text.strip() and "\n" not in text):
                raise StylekitError(
                    f"{where}: Each {style} text must be one line, not {text!r:.80}."
                )

    def split(self, name: str) -> Sequence[Example]:
        """Return the examples of "train", "dev" or "test"."""
        return {"train": self.train, "dev": self.dev, "test": self.test}[name]

    @property
    def directions(self) -> list[Direction]:
        """Every direction from a style that has text to another style, the headline first."""
        pairs = itertools.permutations(self.styles, 2)
        return [Direction(*pair) for pair in pairs if pair[0] in self._styles_with_text]

    @cached_property
    def _styles_with_text(self) -> set[str]:
        examples = itertools.chain(self.train, self.dev, self.test)
        return {style for example in examples for style in (*example.texts, *example.references)}

    def check_training_text(self, learner: str) -> None:
        """Refuse a corpus that lacks training text in any style. `learner` names what needs it."""
        for style in self.styles:
            if not any(style in example.texts for example in self.train):
                raise StylekitError(
                    f"{learner} needs training text in every style, and there is none in "
                    f"{style!r}. Add some to the dataset, or do without it."
                )

    def texts(self, split: str, style: str) -> list[str]:
        """Return a split's sentences in one style."""
        return [example.texts[style] for example in self.split(split) if style in example.texts]

    def examples_of(self, style: str, seed: int) -> list[str]:
        """Draw a few training sentences of a style, to show a system what it is like."""
        texts = [text for example in self.train for text in example.answers(style)]
        return random.Random(seed).sample(texts, min(STYLE_EXAMPLES, len(texts)))

    def task(self, split: str, direction: Direction) -> Task:
        """Return the split's sources for a direction: those with a reference, if any has one."""
        examples = [example for example in self.split(split) if direction.source in example.texts]
        examples = [
            example for example in examples if example.answers(direction.target)
        ] or examples
        sources = [example.texts[direction.source] for example in examples]
        references = [example.answers(direction.target) for example in examples]
        columns = [row.columns for row in examples] if any(row.columns for row in examples) else ()
        return Task(direction, sources, references, self.signature, columns, self.controls)

    def tasks(self, split: str, directions: Sequence[Direction]) -> list[Task]:
        """Return a task for each of the directions that has any sentence in the split."""
        tasks = [self.task(split, direction) for direction in directions]
        return [task for task in tasks if task.sources]

    def hashes(self) -> dict[str, str]:
        """Return the sha256 of each split's text, whatever kind of file it came from."""
        hashes = {}
        for split in SPLITS:
            digest = hashlib.sha256(json.dumps(list(self.styles)).encode())
            for example in self.split(split):
                row = [(style in example.texts, example.answers(style)) for style in self.styles]
                digest.update(json.dumps(row).encode())
                for name in self.controls:
                    digest.update(json.dumps([name, *example.columns.get(name, ())]).encode())
            hashes[split] = digest.hexdigest()
        return hashes


def training_text_as_json(corpus: Corpus) -> str:
    """Return the train and dev splits as JSON, which `training_text_from_json` reads."""
    splits = [
        [[dict(row.texts), dict(row.references), dict(row.columns)] for row in split]
        for split in (corpus.train, corpus.dev)
    ]
    about = {"styles": corpus.styles, "signature": corpus.signature, "controls": corpus.controls}
    return json.dumps(about | {"splits": splits}, default=list)


def training_text_from_json(content: Mapping[str, Any]) -> Corpus:
    """Return the corpus that `training_text_as_json` wrote, with an empty test split."""
    train, dev = ([Example(*row) for row in split] for split in content["splits"])
    controls = content.get("controls", ())
    return Corpus(
        content["styles"], train, dev, (), signature=content["signature"], controls=controls
    )
