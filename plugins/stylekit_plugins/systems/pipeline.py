"""Systems in a row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import PositiveInt

import stylekit
from stylekit import Candidate, Example, NoRewrite, Part, Style
from stylekit_plugins.systems.synthetic_data import SyntheticWriter, sources_in, subsample

DEV_SIZE = 300


class Pipeline(stylekit.System):
    """Gives each stage what the one before it wrote.

    Each stage learns from the corpus as it is, unless `restore` is set. That is STRAP: the earlier
    stages paraphrase a sentence, which takes its style away, and the last learns to put it back.

    Paper: Krishna et al. (2020), https://arxiv.org/abs/2010.05700

    Options:
        stages: A list of systems. Each may be a recipe, such as "models/t5".
        restore: The last stage learns to restore each training sentence from what the others make
            of it, and so needs no pairs.
        size: The most sentences to restore in each direction.
    """

    fit_options = ("restore", "size")

    def __init__(
        self,
        context: stylekit.Context,
        *,
        stages: list[Part[stylekit.System]],
        restore: bool = False,
        size: PositiveInt | None = 10_000,
    ) -> None:
        fewest = 2 if restore else 1
        if len(stages) < fewest:
            raise stylekit.StylekitError(f"system.stages needs at least {fewest} of them.")
        self.stages = {str(n): stage(context) for n, stage in enumerate(stages, 1)}
        self.restore = restore
        self.size = size
        earlier = dict(list(self.stages.items())[:-1])
        self.writer = SyntheticWriter(
            self._before_last, partial(_statistics, earlier), context.seed
        )
        self.counts = Counter[str]()

    @property
    def batch_invariant(self) -> bool:  # type: ignore[override]
        return all(stage.batch_invariant for stage in self.stages.values())

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        *_, last = self.stages.values()
        return _through([last], self._before_last(texts, to), self._for_last(to), texts)

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        """Return the last stage's candidates, for what the earlier stages have written."""
        *_, last = self.stages.values()
        inputs = self._before_last(texts, to)
        found = [[Candidate(text)] for text in inputs]
        rows = [row for row, text in enumerate(inputs) if not isinstance(text, NoRewrite)]
        offered = last.candidates([inputs[row] for row in rows], self._for_last(to)) if rows else []
        for row, own in zip(rows, offered, strict=True):
            found[row] = [Candidate(_checked(text, texts[row]), score) for text, score in own]
        return found

    def check_candidates(self) -> None:
        *_, last = self.stages.values()
        last.check_candidates()

    def check_examples(self) -> None:
        for stage in self.stages.values():
            stage.check_examples()

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        *earlier, last = self.stages
        plain = replace(corpus, controls=()) if self.restore else corpus
        for number in earlier:
            training.stage(number, self.stages[number], plain)
        if self.restore:
            train = self._pairs(corpus, "train", self.size, training)
            dev = self._pairs(corpus, "dev", DEV_SIZE, training)
            if not train:
                raise stylekit.StylekitError("The earlier stages gave no rewrite to learn from.")
            corpus = replace(corpus, train=train, dev=dev)
            self.counts.update(self.writer.earlier)
        training.stage(last, self.stages[last], corpus)

    def save(self, folder: Path) -> None:
        stylekit.write_json(folder / "counts.json", self.counts)
        for number, stage in self.stages.items():
            (folder / number).mkdir()
            stage.save(folder / number)

    def load(self, folder: Path) -> None:
        self.counts = Counter(stylekit.read_json(folder / "counts.json"))
        for number, stage in self.stages.items():
            stage.load(folder / number)

    def statistics(self) -> dict[str, float]:
        own = _statistics(self.stages)
        return own | {name: own.get(name, 0) + count for name, count in self.counts.items()}

    def _before_last(self, texts: Sequence[str], to: Style) -> list[str]:
        """What all stages but the last make of the texts.

        With `restore` they only take the style away, so the controls are for the last alone.
        """
        *earlier, _ = self.stages.values()
        to = replace(to, controls={}) if self.restore else to
        return _through(earlier, list(map(str, texts)), to, texts)

    def _for_last(self, to: Style) -> Style:
        """The style to ask the last stage for. After another stage, its source is not known."""
        return replace(to, source="") if len(self.stages) > 1 else to

    def _pairs(
        self, corpus: stylekit.Corpus, split: str, size: int | None, training: stylekit.Training
    ) -> list[Example]:
        """Each target sentence is the answer to what the earlier stages make of it."""
        pairs = []
        for source, target in training.directions:
            originals = sources_in(corpus.split(split), target, corpus.controls)
            originals = subsample(originals, size, training)
            made = self.writer(originals, target, f"{split}.{source}-{target}", training)
            self.counts.update(asked=len(made), failed=made.count(None))
            pairs += [
                Example({source: plain}, {target: [original.text]}, original.controls)
                for plain, original in zip(made, originals, strict=True)
                if plain
            ]
        return pairs


def _statistics(stages: Mapping[str, stylekit.System]) -> dict[str, float]:
    return {
        f"{number}.{name}": value
        for number, stage in stages.items()
        for name, value in stage.statistics().items()
    }


def _through(
    stages: Sequence[stylekit.System], texts: Sequence[str], to: Style, sources: Sequence[str]
) -> list[str]:
    """Pass texts through stages. One that fails goes no further, and names its first source."""
    outputs = list(texts)
    for stage in stages:
        rows = [row for row, text in enumerate(outputs) if not isinstance(text, NoRewrite)]
        found = stage.rewrite([outputs[row] for row in rows], to) if rows else []
        for row, output in zip(rows, found, strict=True):
            outputs[row] = _checked(output, sources[row])
        to = replace(to, source="")
    return outputs


def _checked(output: str, source: str) -> str:
    if isinstance(output, NoRewrite):
        return NoRewrite(source, output.reason)
    return output if output.strip() else NoRewrite(source, "empty")
