"""An output layer over the vocabulary."""

import numpy as np
import torch
from torch import nn

import stylekit


class Head(nn.Module):
    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(sizes.hidden)
        self.output = nn.Linear(sizes.hidden, sizes.words)

    def prepare(self, data: stylekit.TrainingData) -> None:
        """Starts at the words' frequencies. Of two heads, one would learn them and one die."""
        words = self.output.out_features
        counts = np.bincount(data.texts.ids, minlength=words)
        counts[stylekit.UNKNOWN] += counts[words:].sum()
        frequencies = torch.from_numpy(counts[:words] + 1) / (counts[:words] + 1).sum()
        self.output.bias.data.copy_(frequencies.log())
