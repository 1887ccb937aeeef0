"""Contract checks for a style adjuster, in each kind of place where it may act."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from stylekit.contracts.adjuster import AdjusterData, StyleAdjuster
from stylekit.contracts.sizes import Sizes
from stylekit.data.corpus import Corpus, Example
from stylekit.testing.faults import check_learning, perturbed, require_same, require_shape
from stylekit.testing.parts import (
    FUTURE,
    LENGTHS,
    MASK,
    NEIGHBOURS,
    PADDING,
    SIZES,
    B,
    S,
    T,
    new_last,
    repadded,
)

Build = Callable[[Sizes], StyleAdjuster]
log = logging.getLogger(__name__)


class _NeedsActivations(Exception):
    """Raised when an adjuster asks for activations in a place that has none."""


def check_adjuster(build: Build, sizes: Sizes = SIZES) -> None:
    """Check an adjuster in a model of its own, and before a block of a pretrained decoder."""
    # One that is made from a pretrained network's activations has no other place.
    with suppress(_NeedsActivations):
        _check_in_place(build, sizes, pretrained=False)
    _check_in_place(build, _at_block(sizes), pretrained=True)
    warn_if_styleless(build, sizes)


def warn_if_styleless(build: Build, sizes: Sizes = SIZES) -> None:
    """Warn if an adjuster's output does not depend on the target style.

    That breaks no contract, and an adjuster that serves as an experimental control does it on
    purpose.
    """
    sizes = _at_block(sizes)
    adjuster = perturbed(_ready(build, sizes, pretrained=True))
    states = torch.randn(B, S, sizes.hidden)
    previous = torch.randn(B, T, sizes.embedding)
    first, *others = (
        layer_norm(adjuster(states, MASK, previous, torch.full([B], style)), [sizes.hidden])
        for style in range(sizes.styles)
    )
    if all(torch.allclose(first, other, atol=1e-3) for other in others):
        log.warning(
            "The output of the adjuster %s does not depend on the style, once it is normalised. "
            "A model that it steers cannot tell which style to write.",
            type(adjuster).__name__,
        )


def _check_in_place(build: Build, sizes: Sizes, pretrained: bool) -> None:
    """Check it as an encoder is checked, and that it works one word at a time."""
    adjuster = perturbed(_ready(build, sizes, pretrained))
    states = torch.randn(B, S, sizes.hidden)
    previous = torch.randn(B, T, sizes.embedding)
    style = torch.arange(B) % sizes.styles
    batched = adjuster(states.clone(), MASK, previous.clone(), style)
    require_shape(batched, "Its result", "B,T,H", [B, T, sizes.hidden])

    def unprepared() -> StyleAdjuster:  # as it is when a finished run is loaded
        fresh = build(sizes)
        fresh.encoded_examples = adjuster.encoded_examples
        return fresh

    check_learning(adjuster, unprepared, lambda network: network(states, MASK, previous, style))
    require_same(adjuster(repadded(states), MASK, previous, style), batched, PADDING)
    for row, length in enumerate(LENGTHS):
        source = states[row, None, :length], MASK[row, None, :length]
        alone = adjuster(*source, previous[row, None], style[row, None])
        require_same(alone, batched[row, None], NEIGHBOURS)
    require_same(adjuster(states, MASK, new_last(previous), style)[:, :-1], batched[:, :-1], FUTURE)
    require_same(
        torch.cat([adjuster(states, MASK, word, style) for word in previous.split(1, 1)], 1),
        batched,
        "One word at a time gives another result than all at once. Decoding passes one word and "
        "keeps no state, so position t may read only `previous[:, t]`.",
    )
    weights = adjuster.attention_weights(states, MASK, previous, style)
    if weights is not None:
        require_shape(weights, "The result of `attention_weights`", "B,T,S", [B, T, S])
    if adjuster.example_count:
        _check_examples(adjuster, states, previous, style)


def _check_examples(
    adjuster: StyleAdjuster, states: Tensor, previous: Tensor, style: Tensor
) -> None:
    """Check that it knows a style only by its examples, and takes any number of them."""
    examples = adjuster.encoded_examples
    assert examples is not None
    expected = adjuster(states, MASK, previous, style)
    adjuster.encoded_examples = examples.roll(1, dims=0)
    require_same(
        adjuster(states, MASK, previous, (style + 1) % len(examples)),
        expected,
        "It reads the style's index, which a new style lacks. Use only `examples_of(style)`.",
    )
    for count in (1, adjuster.example_count + 1):
        adjuster.encoded_examples = torch.randn(len(examples), count, examples.size(2))
        result = adjuster(states, MASK, previous, style)
        require_shape(result, f"With {count} examples, its result", "B,T,H", expected.shape)


def _at_block(sizes: Sizes) -> Sizes:
    """The sizes before a block of a decoder, where `previous` is a hidden state."""
    return replace(sizes, embedding=sizes.hidden, features=sizes.hidden)


def _ready(build: Build, sizes: Sizes, pretrained: bool) -> StyleAdjuster:
    """Build an adjuster, prepare it on made-up data, and give it any examples that it reads."""
    names = [f"style{number}" for number in range(sizes.styles)]
    rows = [Example({name: f"line {line} in {name}" for name in names}) for line in range(4)]

    def activations() -> tuple[Tensor, Tensor]:
        if not pretrained:
            raise _NeedsActivations
        styles = torch.arange(sizes.styles).repeat_interleave(len(rows))
        return torch.randn(len(styles), sizes.embedding), styles

    adjuster = build(sizes)
    adjuster.prepare(AdjusterData(Corpus(names, rows, (), ()), activations))
    if adjuster.example_count:
        adjuster.encoded_examples = torch.randn(sizes.styles, adjuster.example_count, sizes.hidden)
    return adjuster
