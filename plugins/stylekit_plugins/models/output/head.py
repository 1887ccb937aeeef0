"""An output layer over the vocabulary."""

import numpy as np
import torch
from torch import nn

import stylekit


class Head(nn.Module):
    """The weights of an output layer: a LayerNorm, and a linear map to a score for each word."""

    def __init__(self, sizes: stylekit.Sizes) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(sizes.hidden)
        self.output = nn.Linear(sizes.hidden, sizes.words)

    def prepare(self, data: stylekit.TrainingData) -> None:
        """Start the bias at the log-frequencies of the words in the training text.

        Otherwise one of two heads would learn the frequencies first, and the other would get almost
        no gradient.
        """
        words = self.output.out_features
        counts = np.bincount(data.texts.ids, minlength=words)
        counts[stylekit.UNKNOWN] += counts[words:].sum()
        smoothed = counts[:words] + 1
        frequencies = torch.from_numpy(smoothed) / smoothed.sum()
        self.output.bias.data.copy_(frequencies.log())
