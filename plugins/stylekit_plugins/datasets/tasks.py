"""The corpora of three tasks: detoxification, positive reframing and simplification."""

import stylekit
from stylekit_plugins.datasets.public import fetched, lines
from stylekit_plugins.datasets.splits import draw
from stylekit_plugins.datasets.table import Table


class ParaDetox(stylekit.Dataset):
    """Toxic sentences, each with one to three neutral rewrites. The text is offensive.

    Its authors give out their test set only on request, so the split is stylekit's own: the one
    that `table` draws from their file. Published scores are not comparable with those on it.

    Paper: Logacheva et al. (2022), https://aclanthology.org/2022.acl-long.469
    """

    def load(self) -> stylekit.Corpus:
        return Table(
            path=fetched("paradetox/paradetox/paradetox.tsv"),
            columns={"toxic": "toxic", "neutral": ["neutral1", "neutral2", "neutral3"]},
        ).load()


class Russe(stylekit.Dataset):
    """Toxic Russian comments, each with one to three neutral rewrites. The text is offensive.

    The shared task kept its test references back, so its dev set is the test set here, and 400 of
    its training rows are dev.

    Paper: Dementieva et al. (2022), RUSSE-2022: Findings of the First Russian Detoxification Shared
        Task Based on Parallel Corpora
    """

    def load(self) -> stylekit.Corpus:
        neutral = [f"neutral_comment{number}" for number in (1, 2, 3)]
        return Table(
            train=fetched("russe_detox_2022/data/input/train.tsv"),
            test=fetched("russe_detox_2022/data/input/dev.tsv"),
            columns={"toxic": "toxic_comment", "neutral": [*neutral]},
            dev_size=400,
        ).load()


class PositiveFrames(stylekit.Dataset):
    """Stressed tweets, each reframed to be positive without contradicting it.

    Each pair has the column `strategy`: one or more of six, such as growth and optimism.

    Paper: Ziems et al. (2022), https://arxiv.org/abs/2204.02952

    Options:
        strategies: Makes that column a control, so that a system is told which to use.
    """

    def __init__(self, *, strategies: bool = False) -> None:
        self.strategies = strategies

    def load(self) -> stylekit.Corpus:
        train, dev, test = (
            fetched(f"positive-frames/data/whole{split}.csv") for split in ("train", "dev", "test")
        )
        return Table(
            train=train,
            dev=dev,
            test=test,
            columns={"original": "original_text", "reframed": "reframed_text"},
            controls=["strategy"] if self.strategies else None,
            other_columns=["strategy"],
        ).load()


class Asset(stylekit.Dataset):
    """Sentences from Wikipedia, each simplified by ten people. It is not for commercial use.

    The test set is the published one. ASSET has no training split, so its 2,000 validation
    sentences are divided: 300 are dev, and the others train.

    Paper: Alva-Manchego et al. (2020), https://arxiv.org/abs/2005.00481
    """

    def load(self) -> stylekit.Corpus:
        drawn = draw(self._split("valid"), {"dev": 300}, seed=0)
        return stylekit.Corpus(
            ["complex", "simple"], drawn["train"], drawn["dev"], self._split("test")
        )

    def _split(self, name: str) -> list[stylekit.Example]:
        ends = ["orig", *(f"simp.{number}" for number in range(10))]
        rows = zip(*(lines(f"asset/dataset/asset.{name}.{end}") for end in ends), strict=True)
        return [
            stylekit.Example({"complex": source, "simple": first}, {"simple": others})
            for source, first, *others in rows
        ]
