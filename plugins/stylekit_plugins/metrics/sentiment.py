"""How much more positive a rewrite is than its source."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from textblob import TextBlob

import stylekit
from stylekit.hub import check_language


class SentimentChange(stylekit.Metric):
    """The output's polarity less the source's, by TextBlob's English lexicon.

    A polarity runs from -1 to 1, so this runs from -2 to 2, as work on positive reframing reports
    it. More is not always better, so it describes a system and does not rank it. An empty output
    scores 0, as a copy does.

    Paper: Ziems et al. (2022), https://arxiv.org/abs/2204.02952
    """

    higher_is_better = None

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        before = [TextBlob(source).polarity for source in task.sources]
        after = [TextBlob(output).polarity for output in outputs]
        written = [bool(output.strip()) for output in outputs]
        return np.where(written, np.subtract(after, before), 0.0)

    def signature(self, task: stylekit.Task) -> str:
        check_language("TextBlob", task.sources)
        return f"textblob:{version('textblob')}"
