"""Style adjusters that act between the blocks of a pretrained decoder, for `seq2seq` and `chat`.

Shapes: B sentences, S source tokens, T positions in the decoder, H its width.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Annotated, Any, Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import stylekit
from stylekit.layers import checked

# The blocks that an adjuster acts before: the first, every one, or some by their numbers from 1.
Layers = Literal["input", "all"] | Annotated[list[PositiveInt], Field(min_length=1)]
# Not 0, or an adjuster whose own output starts at 0 would never get a gradient.
FIRST_GAIN = 1e-3
PREPARING_SENTENCES = 256  # of each style, whose activations an adjuster may prepare itself from
PREPARING_BATCH = 16


class Source(NamedTuple):
    """What an adjuster reads of the source, and where it acts."""

    states: Tensor  # [B,S,H]
    mask: Tensor  # [B,S], true on real tokens
    steered: Tensor | None = None  # [B,T], true on the positions to steer. None is all of them.


# (the number of a block, the hidden states [B,T,H] that enter it) -> the source for that block
ReadSource = Callable[[int, Tensor], Source]


class Steering(nn.Module):
    """An adjuster of its own before each of some blocks. The decoder itself is not held here.

    With h_t the hidden state that enters a block, and |h_t| its root mean square:

        s_t = adjuster(source, h_t / |h_t|, β)
        h_t ← h_t + |h_t| · g ⊙ s_t

    States grow a hundredfold from block to block, and so an adjuster sees and writes them at a size
    of 1. The learnt gain g starts near zero, so training starts from the plain network. An
    adjuster with nothing to train has a fixed g of 1.
    """

    def __init__(
        self,
        part: stylekit.Part[stylekit.StyleAdjuster],
        layers: Layers,
        network: Any,
        sizes: stylekit.Sizes,
    ) -> None:
        super().__init__()
        self.part = part
        self.layers = _numbers(layers, len(blocks_of(network)))
        adjusters = [part(sizes) for _ in self.layers]
        self.adjusters = nn.ModuleList(adjusters)
        self.is_trained = any(weights.requires_grad for weights in self.adjusters.parameters())
        gain = FIRST_GAIN if self.is_trained else 1.0
        gains = torch.full([len(self.layers), sizes.hidden], gain)  # g
        self.gains = nn.Parameter(gains, requires_grad=self.is_trained)

    @contextmanager
    def acting(
        self, network: Any, read_source: ReadSource, style: Tensor, factor: float = 1.0
    ) -> Iterator[None]:
        """Steer every forward pass of the network within this context.

        Args:
            network: The pretrained network.
            read_source: Gives what the adjuster at each block reads of the source.
            style: The index of each sentence's target style [B].
            factor: Multiplies the adjusters' output.
        """

        def steer(place: int, hidden: Tensor) -> Tensor:
            source = read_source(self.layers[place], hidden)
            size = _size(hidden)
            previous = hidden / size
            states = source.states / _size(source.states)
            shift = self.adjusters[place](states, source.mask, previous, style)  # s_t
            shift = factor * self.gains[place] * checked(self.part, shift, *hidden.shape)
            if source.steered is not None:
                shift = shift * source.steered[..., None]
            return (hidden + size * shift).to(hidden.dtype)

        with self._before_blocks(network, steer):
            yield

    def prepare(
        self,
        network: Any,
        corpus: stylekit.Corpus,
        write: Callable[[Sequence[str], str], Tensor],
    ) -> None:
        """Let each adjuster prepare itself. The network is run only if one asks for activations.

        Args:
            network: The pretrained network.
            corpus: The training text.
            write: Is given B sentences and their style's name. It runs the network, unsteered, as
                if that were writing them, and returns a mask [B,T] of the positions that do so.
        """

        @cache
        @torch.no_grad()
        def mean_activations() -> tuple[Tensor, Tensor]:
            """Each sentence's mean state at each place [places,N,H], and its style [N]."""
            seen: dict[int, Tensor] = {}

            def keep(place: int, hidden: Tensor) -> Tensor:
                seen[place] = hidden / _size(hidden)
                return hidden

            means = []
            styles = []
            with self._before_blocks(network, keep):
                for style, texts in _sampled_batches(corpus):
                    mask = write(texts, corpus.styles[style])
                    states = torch.stack(list(seen.values()))  # [places,B,T,H]
                    means.append((states * mask[..., None]).sum(2) / mask.sum(1, keepdim=True))
                    styles += [style] * len(texts)
            return torch.cat(means, dim=1).cpu(), torch.tensor(styles)

        def activations(place: int) -> tuple[Tensor, Tensor]:
            means, styles = mean_activations()
            return means[place], styles

        for place, adjuster in enumerate(self.adjusters):
            assert isinstance(adjuster, stylekit.StyleAdjuster)
            adjuster.prepare(stylekit.AdjusterData(corpus, partial(activations, place)))

    @contextmanager
    def _before_blocks(
        self, network: Any, change: Callable[[int, Tensor], Tensor]
    ) -> Iterator[None]:
        """Pass the states through `change(place, hidden)` as they enter each chosen block."""

        def hook(place: int, block: nn.Module, args: tuple[Any, ...], kwargs: Any) -> Any:
            if args:
                return (change(place, args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(place, kwargs["hidden_states"])}

        blocks = blocks_of(network)
        with ExitStack() as hooks:
            for place, layer in enumerate(self.layers):
                block = blocks[layer - 1]
                handle = block.register_forward_pre_hook(partial(hook, place), with_kwargs=True)
                hooks.enter_context(handle)
            yield


def blocks_of(network: Any) -> nn.ModuleList:
    """Return a decoder's blocks. Each family has its own name for that list, its largest."""
    lists = [part for part in network.get_decoder().modules() if isinstance(part, nn.ModuleList)]
    return max(lists, key=lambda blocks: sum(weights.numel() for weights in blocks.parameters()))


def _numbers(layers: Layers, count: int) -> list[int]:
    if layers == "all":
        return list(range(1, count + 1))
    numbers = [1] if layers == "input" else sorted(set(layers))
    if numbers[-1] > count:
        raise stylekit.StylekitError(
            f"adjuster_layers has {numbers[-1]}, and the decoder's blocks are 1 to {count}."
        )
    return numbers


def _size(states: Tensor) -> Tensor:
    """Return the root mean square [B,T,1] of each state, in fp32."""
    return (states.float().square().mean(2, keepdim=True) + 1e-12).sqrt()


def _sampled_batches(corpus: stylekit.Corpus) -> Iterator[tuple[int, list[str]]]:
    """Yield each style's index with batches of its sentences, evenly spaced through the corpus."""
    for index, style in enumerate(corpus.styles):
        texts = [text for row in corpus.train for text in row.answers(style)]
        count = min(PREPARING_SENTENCES, len(texts))
        chosen = sorted((texts[n * len(texts) // count] for n in range(count)), key=len)
        for first in range(0, count, PREPARING_BATCH):
            yield index, chosen[first : first + PREPARING_BATCH]
