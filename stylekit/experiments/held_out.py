"""`train.held_out`: styles that a system is tested on, and knows only from a few examples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from stylekit.data.corpus import Corpus, Direction, Example
from stylekit.errors import choices
from stylekit.recipe.config import Config

Value = TypeVar("Value")


def trained_part(
    config: Config, corpus: Corpus, directions: Sequence[Direction]
) -> tuple[Corpus, list[Direction]]:
    """Return the corpus and the directions that a system learns from, without held-out styles."""
    held_out = config.train.held_out
    if not held_out:
        return corpus, list(directions)
    for style in held_out:
        if style not in corpus.styles:
            message = f"The data has no style {style!r}. {choices(style, corpus.styles)}"
            raise config.error("train.held_out", message)
    trained = [direction for direction in directions if not {*direction} & {*held_out}]
    if not corpus.tasks("dev", trained):
        raise config.error("train.held_out", "It leaves no direction to train on and score on dev.")
    written = {*held_out, *(direction.target for direction in trained)}
    for direction in directions:
        if direction.target not in written:
            message = f"{direction} is tested, and no direction is left that trains its target."
            raise config.error("train.held_out", message)
    return without_held_out(config, corpus), trained


def without_held_out(config: Config, corpus: Corpus) -> Corpus:
    """Return the corpus without any text of the held-out styles."""
    held_out = {*(config.train.held_out or ())}
    if held_out.isdisjoint(corpus.styles):
        return corpus

    def others(by_style: Mapping[str, Value]) -> dict[str, Value]:
        return {style: value for style, value in by_style.items() if style not in held_out}

    def without(split: Sequence[Example]) -> list[Example]:
        rows = (Example(others(row.texts), others(row.references), row.columns) for row in split)
        return [row for row in rows if row.texts]

    styles = [style for style in corpus.styles if style not in held_out]
    train, dev, test = map(without, (corpus.train, corpus.dev, corpus.test))
    return replace(corpus, styles=styles, train=train, dev=dev, test=test)


def held_out_examples(
    config: Config, corpus: Corpus, directions: Sequence[Direction]
) -> dict[str, list[str]]:
    """Draw the examples of each held-out style that is to be written, from its training split."""
    targets = [target for _, target in directions if target in (config.train.held_out or ())]
    examples = {style: corpus.examples_of(style, config.seed) for style in targets}
    for style, texts in examples.items():
        if not texts:
            message = f"The training split has no text in {style!r} to take examples from."
            raise config.error("train.held_out", message)
    return examples
