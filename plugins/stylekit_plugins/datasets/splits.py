"""What datasets of users' own files share: drawing splits, and counting what is skipped."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from pydantic import Field, PositiveInt

import stylekit

T = TypeVar("T")
Size = PositiveInt | Annotated[float, Field(gt=0, lt=1)] | None  # a count, or a share
USUAL_SHARE = 0.1
USUAL_MOST = {"test": 2000, "dev": 1000}
ENCODING = "dataset.encoding"
log = logging.getLogger("stylekit")


@dataclass(frozen=True)
class Splits(Generic[T]):
    """Where each split comes from. One that is not given is drawn from the training examples."""

    given: Mapping[str, T]
    sizes: Mapping[str, Size]
    seed: int

    @classmethod
    def of(
        cls, key: str, whole: T | None, parts: Sequence[T | None], sizes: Sequence[Size], seed: int
    ) -> "Splits[T]":
        """`whole` is the option `key`; parts are train, dev and test; sizes are dev and test."""
        if bool(whole) == bool(parts[0]):
            raise stylekit.StylekitError(
                f"The dataset needs either `{key}` or `train`, not both."
                if whole
                else f"The dataset needs `{key}`, or else `train`."
            )
        named = zip(("train", "dev", "test"), (whole or parts[0], *parts[1:]), strict=True)
        given = {split: source for split, source in named if source}
        return cls(given, {"test": sizes[1], "dev": sizes[0]}, seed)

    def load(self, read: Callable[[T], list[stylekit.Example]]) -> list[list[stylekit.Example]]:
        """Train, dev and test."""
        splits = {split: read(source) for split, source in self.given.items()}
        for split, examples in splits.items():
            if not examples:
                raise stylekit.StylekitError(f"There is no usable example in {self.given[split]}.")
        pool = splits["train"]
        wanted = {
            split: _count(size, len(pool), USUAL_MOST[split])
            for split, size in self.sizes.items()
            if split not in splits
        }
        if wanted:
            splits |= draw(pool, wanted, self.seed)
        return [splits[split] for split in ("train", "dev", "test")]


def _count(size: Size, total: int, most: int) -> int:
    if isinstance(size, int):
        return size
    return max(1, round(size * total) if size else min(most, round(USUAL_SHARE * total)))


def draw(
    examples: Sequence[stylekit.Example], wanted: Mapping[str, int], seed: int
) -> dict[str, list[stylekit.Example]]:
    """Fills each wanted split with whole groups. The rest train. The file's order is kept."""
    room, places = dict(wanted), ["train"] * len(examples)
    for group in _groups(examples, seed):
        if split := next((split for split in room if len(group) <= room[split]), None):
            room[split] -= len(group)
            for index in group:
                places[index] = split
    splits: dict[str, list[stylekit.Example]] = {split: [] for split in ("train", *wanted)}
    for example, split in zip(examples, places, strict=True):
        splits[split].append(example)
    if not all(splits.values()):
        sizes = " and ".join(f"{count} for {split}" for split, count in wanted.items())
        raise stylekit.StylekitError(
            f"{len(examples)} examples are too few, or repeat each other too much, to draw {sizes} "
            "and leave some to train on. Add more, or change dataset.dev_size and test_size."
        )
    return splits


def _groups(examples: Sequence[stylekit.Example], seed: int) -> Iterator[list[int]]:
    """Examples linked by a shared sentence, whatever its case or spacing, in a random order.

    The order comes from a hash of the text, so sorting the file does not change the split.
    """
    parents: dict[bytes, bytes] = {}

    def root(key: bytes) -> bytes:
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = parents[parent]
            key = parents[key]
        return key

    def hashed(text: str) -> bytes:
        plain = f"{seed} {''.join(text.casefold().split())}"
        return hashlib.blake2b(plain.encode(), digest_size=8).digest()

    keys = []
    for example in examples:
        others = (text for texts in example.references.values() for text in texts)
        least, *rest = sorted({root(hashed(text)) for text in (*example.texts.values(), *others)})
        parents.update(dict.fromkeys(rest, least))
        keys.append(least)
    groups: dict[bytes, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(root(key), []).append(index)
    # Hashed again: the least of many hashes is small, which would put large groups first.
    return (groups[key] for key in sorted(groups, key=lambda key: hashlib.sha256(key).digest()))


class Skipped:
    """Counts the rows of a file that give no example, to show them."""

    def __init__(self, file: object) -> None:
        self.file = file
        self.lines: dict[str, list[int]] = {}

    def add(self, line: int, reason: str) -> None:
        self.lines.setdefault(reason, []).append(line)

    def show(self) -> None:
        for reason, lines in self.lines.items():
            s = "s" * (len(lines) > 1)
            listed = ", ".join(map(str, lines[:5])) + ", ..." * (len(lines) > 5)
            log.warning(f"{self.file}: skipped {len(lines)} row{s} {reason} (line{s} {listed}).")


def parallel(
    answers: Mapping[str, Sequence[str]], line: int, skipped: Skipped
) -> list[stylekit.Example]:
    """The example in one row, if it has text in two styles. A style's first answer is its text."""
    filled = {style: kept for style, texts in answers.items() if (kept := [*filter(None, texts)])}
    if len(filled) < 2:
        skipped.add(line, "with text in one style only" if filled else "with no text")
        return []
    texts = {style: kept[0] for style, kept in filled.items()}
    return [
        stylekit.Example(texts, {style: kept[1:] for style, kept in filled.items() if kept[1:]})
    ]
