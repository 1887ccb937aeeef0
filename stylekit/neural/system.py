"""A left-to-right network over token ids, as a system: features, training and decoding."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from stylekit.contracts.model import Model
from stylekit.contracts.system import Candidate, Context, Style, System, Training
from stylekit.contracts.tagger import Tagger
from stylekit.contracts.tokenizer import Tokenizer
from stylekit.data.corpus import Corpus, Direction
from stylekit.data.files import read_json, write_json
from stylekit.errors import StylekitError, choices
from stylekit.fitting import Fitting
from stylekit.hardware import forked_random_state
from stylekit.neural.decoding.ctranslate import check_convertible
from stylekit.neural.decoding.rewriter import Choose, Rewriter
from stylekit.neural.features import Featurizer
from stylekit.neural.training.assembly import Assembly
from stylekit.neural.training.preparation import Prepared
from stylekit.neural.training.trainer import Trainer
from stylekit.progress import Progress
from stylekit.recipe.layers import EDITION, Layer, under
from stylekit.recipe.options import Labelled
from stylekit.recipe.recipe import Recipe
from stylekit.recipe.settings import SearchSettings, TrainSettings
from stylekit.registry import Part, PluginFile
from stylekit.runs.folder import RunFolder
from stylekit.runs.tensors import load_weights, read_tensors, write_tensors


class NeuralSystem(System):
    """A network that is trained here, and writes token by token.

    A recipe with a [model] and no [system] builds it. As a stage of another system, it is usually
    given by the recipe that it extends: student = "models/t5".

    Options:
        tokenizer: Each of these is the recipe section of that name.
        tagger: Tags for the model to read beside the tokens.
        model: The network.
        losses: What it learns by.
        train: The budget and the optimiser.
        search: How it decodes.
    """

    free_options = (
        "train.checkpoint_steps",
        "train.precision",
        "search.batch_size",
        "search.draft",
    )
    fit_options = ("tokenizer", "losses", "train")
    rewriter: Rewriter  # once it is fitted or loaded

    def __init__(
        self,
        context: Context,
        *,
        tokenizer: Part[Tokenizer],
        tagger: Part[Tagger],
        model: Part[Model],
        losses: Labelled,
        train: TrainSettings,
        search: SearchSettings,
    ) -> None:
        self.seed, self.device = context.seed, torch.device(context.device)
        self.features = Featurizer(tokenizer, tagger)
        self.model, self.losses, self.train, self.search = model, losses, train, search
        self.prepared: Prepared | None = None  # a search prepares its trials' data once

    @staticmethod
    def _read_sections(layers: Sequence[Layer], files: Sequence[PluginFile]) -> dict[str, Any]:
        origins, edition = getattr(files, "origins", {}), getattr(files, "edition", None)
        network = Recipe("system", layers, files, origins, edition=edition or EDITION).network
        if network["search"].ensemble:
            given = under(under(layers, "search"), "ensemble")
            raise given[-1].error("A stage cannot be an ensemble. Use the system `run` for one.")
        if network["train"].max_minutes:
            given = under(under(layers, "train"), "max_minutes")
            raise given[-1].error("A stage's budget is in steps or epochs. Set this to false.")
        return network

    def assemble(
        self, corpus: Corpus, directions: Sequence[Direction], work: Path, seed: int
    ) -> Assembly:
        parts = self.features, self.model, self.losses, self.train
        return Assembly(
            *parts, corpus, directions, RunFolder(work), seed, self.device, self.prepared
        )

    def trainer(self, corpus: Corpus, fitting: Fitting) -> Trainer:
        assemble = partial(self.assemble, corpus, fitting.directions, fitting.work, fitting.seed)
        trainer = Trainer(assemble, self.train, corpus, fitting)
        self.rewriter = trainer.rewriter
        self.targets = [direction.target for direction in fitting.directions]
        return trainer

    def fit(self, corpus: Corpus, training: Training) -> None:
        assert isinstance(training, Fitting)
        trainer = self.trainer(corpus, training)
        trainer.rewriter.engine(self.search)  # one that cannot run here must not wait for the end
        if self.search.engine == "ctranslate2":
            check_convertible(trainer.rewriter.model)
        if training.dry_run:
            training.outcome["losses"] = trainer.first_step()
        else:
            training.outcome |= trainer.train(self.search)
            self.rewriter = replace(self.rewriter, engines={})

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return self.rewrite_lines(texts, to)

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        """The beam's rewrites. A line that was rewritten in parts has only its best."""
        beams: dict[str, list[Candidate]] = {}

        def keep(to: str, sources: Sequence[str], found: Sequence[list[Candidate]]) -> list[str]:
            beams.update(zip(sources, found, strict=True))
            return [each[0].text for each in found]

        best = self.rewrite_lines(texts, to, keep)
        return [beams.get(text, [Candidate(one)]) for text, one in zip(texts, best, strict=True)]

    def rewrite_lines(
        self,
        lines: Sequence[str],
        to: Style,
        choose: Choose | None = None,
        first_line: int = 1,
        cache_tags: bool = False,
        progress: Progress | None = None,
    ) -> list[str]:
        """`choose` picks among the beam's rewrites of each part of a line."""
        self._check(to)
        rewriter = replace(self.rewriter, choose=choose, prefix=to.prefix)
        return rewriter.rewrite(lines, to.name, self.search, first_line, cache_tags, progress)

    def with_search(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed.search = replace(self.search, **changes)
        return changed

    def save(self, folder: Path) -> None:
        files, rewriter = RunFolder(folder), self.rewriter
        write_tensors(files.weights, rewriter.model.state_dict())
        if not files.manifest.exists():  # it is a stage, and not a whole run
            self.features.save(files.vocabularies)
            facts = {"styles": rewriter.styles, "usual_length": rewriter.usual_length}
            write_json(files.network, facts | {"targets": self.targets})

    def load(self, folder: Path) -> None:
        files = RunFolder(folder)
        if files.manifest.exists():
            facts = files.read_manifest()
            self.targets = [target for _, target in facts["directions"]]
        else:
            facts = read_json(files.network)
            self.targets = facts["targets"]
        self.features.load(files.vocabularies)
        with forked_random_state():
            model = self.model(self.features.counts(len(facts["styles"])))
        load_weights(model, read_tensors(files.weights)[0], files.weights)
        known = facts["styles"], facts["usual_length"]
        self.rewriter = Rewriter(
            model.to(self.device), self.features, *known, self.device, self.seed, engines={}
        )

    def export(self, folder: Path, to: Style) -> None:
        self._check(to)
        self.rewriter.model.export(folder, self.rewriter.styles.index(to.name), to.prefix)

    def statistics(self) -> dict[str, float]:
        return self.rewriter.model.statistics()

    def _check(self, to: Style) -> None:
        targets = list(dict.fromkeys(self.targets))
        if not to.name:
            raise StylekitError(
                f"A trained model writes only the styles of its corpus: {', '.join(targets)}. "
                "The systems `chat` and `openai` take a description or examples."
            )
        if to.name not in targets:
            raise StylekitError(
                f"This model does not write {to.name!r}. {choices(to.name, targets)}"
            )
