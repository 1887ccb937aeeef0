"""What datasets of users' own files share: drawing splits, and counting what is skipped."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Generic, TypeVar

from pydantic import Field, PositiveInt

import stylekit
from stylekit.tables import Skipped, TooFewExamples, demonstrated_styles, read_demonstrations

T = TypeVar("T")
Size = PositiveInt | Annotated[float, Field(gt=0, lt=1)] | None  # a count, or a share
USUAL_SHARE = 0.1
USUAL_MOST = {"test": 2000, "dev": 1000}
ENCODING = "dataset.encoding"
ONE_STYLE = "with text in one style only"
log = logging.getLogger("stylekit")


@dataclass(frozen=True)
class Splits(Generic[T]):
    """Where a dataset's splits come from. One that is not given is drawn from the training set."""

    given: Mapping[str, T]
    sizes: Mapping[str, Size]
    seed: int
    demonstrations: Path | None = None  # a table whose sentences must not be in dev or test

    @classmethod
    def of(
        cls,
        key: str,
        whole: T | None,
        parts: Sequence[T | None],
        sizes: Sequence[Size],
        seed: int,
        demonstrations: Path | None = None,
    ) -> "Splits[T]":
        """Check a dataset's options, and collect those that describe its splits.

        Args:
            key: The name of the option that gives all of the data at once, for messages.
            whole: That option's value.
            parts: The values of the options `train`, `dev` and `test`.
            sizes: The values of `dev_size` and `test_size`.
            seed: The seed of any split that is drawn.
            demonstrations: A table of pairs that a chat model is shown.
        """
        if bool(whole) == bool(parts[0]):
            raise stylekit.StylekitError(
                f"The dataset needs either `{key}` or `train`, not both."
                if whole
                else f"The dataset needs `{key}`, or else `train`."
            )
        named = zip(("train", "dev", "test"), (whole or parts[0], *parts[1:]), strict=True)
        given = {split: source for split, source in named if source}
        return cls(given, {"test": sizes[1], "dev": sizes[0]}, seed, demonstrations)

    def load(
        self, read: Callable[[T, str], list[stylekit.Example]]
    ) -> list[list[stylekit.Example]]:
        """Return the train, dev and test examples. `read(source, split)` reads one split."""
        splits = {split: read(source, split) for split, source in self.given.items()}
        for split, examples in splits.items():
            if not examples:
                raise stylekit.StylekitError(
                    f"There is no usable example in {self.given[split]}, for the {split} split."
                )
        shown = self._shown()
        for split in splits.keys() - {"train"}:
            for example in splits[split]:
                if sentence := _among(example, shown):
                    raise stylekit.StylekitError(
                        f"{self.demonstrations} has {sentence!r:.100}, which is in the {split} "
                        "split. A model must not be shown what it is scored on, so choose another."
                    )
        pool = splits["train"]
        scorable = _scorable(pool)
        wanted = {
            split: _count(size, sum(scorable), USUAL_MOST[split])
            for split, size in self.sizes.items()
            if split not in splits
        }
        if wanted:
            may_be_held_out = [
                is_scorable and not _among(example, shown)
                for example, is_scorable in zip(pool, scorable, strict=True)
            ]
            if not any(may_be_held_out):
                raise stylekit.StylekitError(
                    f"Every example that could be scored is in {self.demonstrations}, so none is "
                    "left for dev and test. If those are the data's only pairs, leave out its "
                    "rewrites: for `stylekit init`, give no --to."
                )
            splits |= draw(pool, wanted, self.seed, may_be_held_out)
        return [splits[split] for split in ("train", "dev", "test")]

    def _shown(self) -> set[str]:
        """Return the keys of the demonstrations' sentences, which ignore case and punctuation."""
        if not self.demonstrations:
            return set()
        rows = read_demonstrations(self.demonstrations, demonstrated_styles(self.demonstrations))
        return {stylekit.sentence_key(text, marks=False) for row in rows for text in row.values()}


def _among(example: stylekit.Example, keys: set[str]) -> str | None:
    """Return any of an example's texts or references whose key is one of these."""
    if not keys:  # the usual case, in which a large corpus need not be read again
        return None
    styles = dict.fromkeys([*example.texts, *example.references])
    texts = (text for style in styles for text in example.answers(style))
    return next((text for text in texts if stylekit.sentence_key(text, marks=False) in keys), None)


def _scorable(examples: Sequence[stylekit.Example]) -> list[bool]:
    """Say which examples can be scored. In paired data, an unpaired sentence cannot."""
    paired = [len({*example.texts, *example.references}) > 1 for example in examples]
    return paired if any(paired) else [True] * len(examples)


def _count(size: Size, total: int, most: int) -> int:
    if isinstance(size, int):
        return size
    return max(1, round(size * total) if size else min(most, round(USUAL_SHARE * total)))


def draw(
    examples: Sequence[stylekit.Example],
    wanted: Mapping[str, int],
    seed: int,
    scorable: Sequence[bool] | None = None,
) -> dict[str, list[stylekit.Example]]:
    """Draw held-out splits at random, keeping examples that share a sentence together.

    Args:
        examples: The pool to draw from. Each split keeps their order.
        wanted: The most examples to draw for each split, by its name.
        seed: The seed of the draw.
        scorable: Which examples may be held out. By default, any may.

    Returns:
        The examples of each wanted split, and under "train" the rest.
    """
    room = dict(wanted)
    places = ["train"] * len(examples)
    for group in _groups(examples, seed):
        if scorable and not all(scorable[index] for index in group):
            continue
        split = next((split for split in room if len(group) <= room[split]), None)
        if split:
            room[split] -= len(group)
            for index in group:
                places[index] = split
    splits: dict[str, list[stylekit.Example]] = {split: [] for split in ("train", *wanted)}
    for example, split in zip(examples, places, strict=True):
        splits[split].append(example)
    if not all(splits.values()):
        sizes = " and ".join(f"{count} for {split}" for split, count in wanted.items())
        raise TooFewExamples(
            f"{len(examples)} examples are too few, or repeat each other too much, to draw {sizes} "
            "and leave some to train on.",
            "Add more, or change dataset.dev_size and test_size.",
        )
    return splits


def thinned(examples: Sequence[T], size: int) -> list[T]:
    """Return at most `size` of the examples, evenly spaced."""
    size = min(size, len(examples))
    return [examples[i * len(examples) // size] for i in range(size)]


def _groups(examples: Sequence[stylekit.Example], seed: int) -> Iterator[list[int]]:
    """Group the examples that share a sentence in any case or spacing, in a random order.

    The order comes from a hash of the text, so sorting the file does not change the split.
    """
    parents: dict[bytes, bytes] = {}

    def root(key: bytes) -> bytes:
        parents.setdefault(key, key)
        while parents[key] != key:
            parents[key] = parents[parents[key]]  # shortens the path for the next search
            key = parents[key]
        return key

    def hashed(text: str) -> bytes:
        plain = f"{seed} {stylekit.sentence_key(text)}"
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


def parallel(
    rows: Iterable[tuple[int, Mapping[str, Sequence[str]]]],
    split: str,
    keep_unpaired: bool,
    skipped: Skipped,
    columns: Mapping[int, Mapping[str, Sequence[str]]] | None = None,
) -> list[stylekit.Example]:
    """Make an example from each row of a file that has text in at least two styles.

    Args:
        rows: Each row's place in the file, and its texts by style. A style's first text is the
            example's, and any others are further references.
        split: The split's name. A test split may consist of sources alone.
        keep_unpaired: Whether to keep training rows with text in one style only. Such a row cannot
            be scored, so among the pairs of dev or test it is always skipped.
        skipped: Counts and reports the rows that are left out.
        columns: The values of each row's other columns, by its place.
    """
    filled = [
        (place, {style: [*filter(None, texts)] for style, texts in row.items() if any(texts)})
        for place, row in rows
    ]
    sources_alone = split == "test" and all(len(row) < 2 for _, row in filled)
    least = 1 if sources_alone or (keep_unpaired and split == "train") else 2
    examples = []
    for place, row in filled:
        if len(row) < least:
            skipped.add(place, ONE_STYLE if row else "with no text")
            continue
        further = {style: texts[1:] for style, texts in row.items() if texts[1:]}
        first = {style: texts[0] for style, texts in row.items()}
        examples.append(stylekit.Example(first, further, columns[place] if columns else {}))
    skipped.show()
    if sources_alone and examples:
        log.warning(f"{skipped.file} has no references, so metrics that need them are left out.")
    return examples
