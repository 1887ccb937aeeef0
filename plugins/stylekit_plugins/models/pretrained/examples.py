"""The examples that a prompted model shows."""

import json
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn

import stylekit
from stylekit_plugins.retrieval import Retriever, Shown, examples_of


class Examples(nn.Module):
    """The training text, kept with the weights so that a run folder needs no dataset."""

    def __init__(self, styles: int) -> None:
        super().__init__()
        self.keep([str(style) for style in range(styles)], [[] for _ in range(styles)])

    def keep(self, names: Sequence[str], by_style: Sequence[Sequence[Shown]]) -> None:
        self.names, self.retrievers = names, list(map(Retriever, by_style))

    def prepare(self, data: stylekit.TrainingData) -> None:
        styles = list(data.corpus.styles)
        self.keep(styles, [examples_of(data.corpus, style) for style in styles])

    def nearest(self, text: str, style: int, count: int) -> list[Shown]:
        return self.retrievers[style].nearest(text, count)

    def get_extra_state(self) -> Tensor:
        content = [self.names, [each.shown for each in self.retrievers]]
        packed = zlib.compress(json.dumps(content).encode(), level=1)
        return torch.frombuffer(bytearray(packed), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.keep(*json.loads(zlib.decompress(state.numpy().tobytes())))
