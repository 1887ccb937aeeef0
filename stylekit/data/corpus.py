"""Text in several styles, as a dataset hands it over."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stylekit.errors import StylekitError, choices

SPLITS = ("train", "dev", "test")
Columns = Mapping[str, Sequence[str]]  # the values of each, as in {"strategy": ["growth"]}


def check_style_name(style: str) -> None:
    if not re.fullmatch(r'[^\x00-\x1f/\\:*?"<>|]{1,60}', style):
        raise StylekitError(f"The style {style!r} needs a name that can be in a file name.")


def as_lists(table: Columns) -> Columns:
    """A lone string would be read as its letters."""
    if not any(isinstance(each, str) for each in table.values()):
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
        own = [self.texts[style]] if style in self.texts else []
        return [*own, *self.references.get(style, ())]


class Direction(NamedTuple):
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


@dataclass(frozen=True)
class Task:
    """The sentences to rewrite in one direction. `references[i]` lists sentence i's answers."""

    direction: Direction
    sources: Sequence[str]
    references: Sequence[Sequence[str]]
    signature: str = ""  # the corpus's
    columns: Sequence[Columns] = ()  # each sentence's, if any has some
    controls: Sequence[str] = ()  # the corpus's

    def controls_of(self, row: int) -> Columns:
        columns = self.columns[row] if self.columns else {}
        return {name: columns.get(name, ()) for name in self.controls}

    @property
    def has_references(self) -> bool:
        return all(self.references)

    def identity(self) -> str:
        """The same for the same test set, whatever its styles are called or its files' order."""
        references = [sorted(map(str.strip, each)) for each in self.references]
        target = None if self.has_references else self.direction.target
        content = [[source.strip() for source in self.sources], references, target]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def thinned(self, size: int) -> "Task":
        """At most `size` sentences, evenly spaced so that they stand for the whole."""
        total = len(self.sources)
        return self.only([i * total // min(size, total) for i in range(min(size, total))])

    def sampled(self, size: int | None) -> "Task":
        return self if size is None else self.only(self.sample_rows(size))

    def sample_rows(self, size: int) -> list[int]:
        """The `size` sentences with the lowest hashes, so a larger sample holds a smaller one."""
        hashes = [hashlib.sha256(source.strip().encode()).digest() for source in self.sources]
        return sorted(sorted(range(len(hashes)), key=hashes.__getitem__)[:size])

    def only(self, kept: Sequence[int]) -> "Task":
        sources, references = [self.sources[i] for i in kept], [self.references[i] for i in kept]
        columns = [self.columns[i] for i in kept] if self.columns else ()
        return replace(self, sources=sources, references=references, columns=columns)


@dataclass(frozen=True)
class Corpus:
    """Three splits. The first two styles are the source and target of the headline direction."""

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
            raise StylekitError(f"A corpus needs two or more different styles, not {self.styles}.")
        for style in self.styles:
            check_style_name(style)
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
        return {"train": self.train, "dev": self.dev, "test": self.test}[name]

    @property
    def directions(self) -> list[Direction]:
        return [Direction(*pair) for pair in itertools.permutations(self.styles, 2)]

    def texts(self, split: str, style: str) -> list[str]:
        return [example.texts[style] for example in self.split(split) if style in example.texts]

    def task(self, split: str, direction: Direction) -> Task:
        """The split's sentences in the source style: those with an answer, if any has one."""
        examples = [example for example in self.split(split) if direction.source in example.texts]
        examples = [
            example for example in examples if example.answers(direction.target)
        ] or examples
        sources = [example.texts[direction.source] for example in examples]
        references = [example.answers(direction.target) for example in examples]
        columns = [row.columns for row in examples] if any(row.columns for row in examples) else ()
        return Task(direction, sources, references, self.signature, columns, self.controls)

    def tasks(self, split: str, directions: Sequence[Direction]) -> list[Task]:
        """The directions that have any sentence in the split."""
        return [task for each in directions if (task := self.task(split, each)).sources]

    def hashes(self) -> dict[str, str]:
        """The sha256 of each split's text, whatever kind of file it came from."""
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
