"""The examples that a prompted model shows."""

import json
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn

import stylekit
from stylekit_plugins.retrieval import Retriever, Shown, examples_of


class Examples(nn.Module):
    """The examples that a prompt may show. They are stored with the model's weights.

    A run folder therefore needs no dataset to rewrite text.
    """

    def __init__(self, styles: int) -> None:
        super().__init__()
        self.keep([str(style) for style in range(styles)], [[] for _ in range(styles)])

    def keep(self, names: Sequence[str], by_style: Sequence[Sequence[Shown]]) -> None:
        """Replace the stored examples, given the styles' names and each style's examples."""
        self.names = names
        self.retrievers = list(map(Retriever, by_style))

    def prepare(self, data: stylekit.TrainingData, shown: bool) -> None:
        """Collect each style's examples from the training text, unless none will be `shown`."""
        styles = list(data.corpus.styles)
        self.keep(styles, [examples_of(data.corpus, style) if shown else [] for style in styles])

    def nearest(self, text: str, style: int, count: int) -> list[Shown]:
        """Return the style's `count` examples most like the text, with the most similar last."""
        return self.retrievers[style].nearest(text, count)

    def get_extra_state(self) -> Tensor:
        """Pack the examples as a tensor of bytes, which torch puts in the state dict."""
        content = [self.names, [retriever.shown for retriever in self.retrievers]]
        packed = zlib.compress(json.dumps(content).encode(), level=1)
        return torch.frombuffer(bytearray(packed), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        """Unpack the examples from a state dict."""
        self.keep(*json.loads(zlib.decompress(state.numpy().tobytes())))
