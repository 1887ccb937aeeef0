"""A left-to-right network over token ids, as a system: features, training and decoding."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from stylekit.contracts.model import Model
from stylekit.contracts.sizes import STAND_IN
from stylekit.contracts.system import (
    Candidate,
    Context,
    Diagnostics,
    NoRewrite,
    PreferencePair,
    PreferenceSettings,
    RewriteJob,
    Style,
    System,
)
from stylekit.contracts.tagger import Tagger
from stylekit.contracts.tokenizer import Tokenizer
from stylekit.contracts.training import Training
from stylekit.data.corpus import Corpus, Direction, Rewrites, Task
from stylekit.data.files import read_json, write_json
from stylekit.errors import BadKey, StylekitError, choices
from stylekit.hardware import forked_random_state
from stylekit.neural.checks import check_network, check_search
from stylekit.neural.decoding.ctranslate.conversion import check_convertible
from stylekit.neural.decoding.generator import Generator
from stylekit.neural.decoding.segments import usual_length
from stylekit.neural.decoding.strength import AS_TRAINED
from stylekit.neural.diagnostics import diagnose
from stylekit.neural.examples import check_given_examples, example_count
from stylekit.neural.features import Featurizer
from stylekit.neural.members import load_members
from stylekit.neural.training.building import new_trainer
from stylekit.neural.training.preferences import preference_trainer
from stylekit.neural.training.preparation import VOCABULARIES, count_extra_texts, encode_splits
from stylekit.neural.training.trainer import Trainer, is_trainable
from stylekit.recipe.schema import Labelled, options_of
from stylekit.recipe.settings import SearchSettings, TrainSettings
from stylekit.registry import Part
from stylekit.runs import migrate
from stylekit.runs.tensors import load_weights, read_tensors, write_tensors

# What `save` writes, beside the vocabularies.
WEIGHTS = "model.safetensors"
FACTS = "network.json"
EXAMPLES = "examples.json"  # only if the model reads examples of its target style
MOST_SAMPLES = 512  # in a batch. Each may need a distribution over all words, in double precision


class NeuralSystem(System):
    """A network that is trained here, and writes token by token.

    A recipe with a [model] and no [system] builds it. As a stage of another system, it is usually
    given by the recipe that it extends: student = "models/t5".

    Options:
        tokenizer: What cuts text into tokens. Each option is the recipe's table of that name.
        tagger: What gives tags for the model to read beside the tokens.
        model: The network.
        losses: What it is trained to lower.
        train: The budget and the optimiser.
        search: How it decodes.
    """

    fit_options = ("tokenizer", "tagger", "model", "losses", "train")
    saves_at_top = True
    heeds_dry_run = True
    generator: Generator  # the trained model, once the system is fitted or loaded

    def __init__(
        self,
        context: Context,
        *,
        tokenizer: Part[Tokenizer],
        tagger: Part[Tagger],
        model: Part[Model] | None,
        losses: Labelled,
        train: TrainSettings,
        search: SearchSettings,
    ) -> None:
        self.context = context
        self.features = Featurizer(tokenizer, tagger)
        self._model = model
        self.losses = losses
        self.train_settings = train
        self.search = search
        self._learning_rate = train.learning_rate  # it is saved, since an export has no [train]
        self._extra_texts: dict[str, int] = {}

    @property
    def model_part(self) -> Part[Model]:
        """The model's plugin. A recipe that only gives data has none."""
        if self._model is None:
            raise BadKey("model", "The recipe needs a [model] table with a name, or a [system].")
        return self._model

    @property
    def batch_invariant(self) -> bool:  # type: ignore[override]
        """A lower precision rounds by the batch, and a stage draws its samples by the batch."""
        return self.search.precision == "fp32" and not self.search.sample

    # Training

    def check_setup(self) -> None:
        check_search(self.search)
        check_network(self.model_part, self.features, self.losses, self.train_settings, self.search)

    def fit(self, corpus: Corpus, training: Training) -> None:
        """Build the network and its `Trainer`, and train it, going on from any checkpoint."""
        dev_metric = training.choose_dev(
            self.train_settings.keep_best, self.train_settings.dev_size
        )
        trainer = self.build_trainer(corpus, training)

        # Whatever the final search needs is tried now, so that it cannot fail after training.
        members = load_members(self.generator, self.search.ensemble or (), self.context)
        self.generator.engine(self.search)
        if self.search.engine == "ctranslate2":
            check_convertible(trainer.model)

        if training.dry_run:
            training.summarize(losses=trainer.try_first_step())
            return
        trainer.train(training, dev_metric)
        self.generator = replace(self.generator, members=members, engines={})

    def assist_training(self, corpus: Corpus, training: Training) -> None:
        self.build_trainer(corpus, training).assist()

    def build_trainer(self, corpus: Corpus, training: Training) -> Trainer:
        """Prepare the data, and build the model and its losses, from any checkpoint there is."""
        trainer = new_trainer(
            self.context,
            self.features,
            self.model_part,
            self.losses,
            self.train_settings,
            corpus,
            training,
        )
        self._extra_texts = count_extra_texts(trainer.batches.data)
        targets = list(dict.fromkeys(direction.target for direction in training.directions))
        shown = targets if example_count(trainer.model) else []
        self.generator = Generator(
            trainer.model,
            self.features,
            styles=corpus.styles,
            targets=targets,
            usual_length=usual_length(text for row in corpus.train for text in row.texts.values()),
            device=trainer.device,
            seed=self.context.seed,
            examples={style: corpus.examples_of(style, self.context.seed) for style in shown},
        )
        return trainer

    def for_dev_scoring(self) -> Self:
        return self._with_search(self.search.greedy)

    def encode_splits(
        self, corpus: Corpus, directions: Sequence[Direction]
    ) -> tuple[dict[tuple[str, str], list[np.ndarray]], int]:
        return encode_splits(corpus, directions, self.features, self.train_settings)

    # Training by rewards

    def trainable(self) -> Self:
        if self.search.ensemble:
            raise StylekitError("It is an ensemble. Start from one of its runs.")
        is_built = hasattr(self, "generator")
        if not (is_trainable(self.generator.model) if is_built else self.losses):
            raise StylekitError("Its model has nothing to train.")
        return self

    def sample(
        self, texts: Sequence[str], to: Style, count: int, temperature: float
    ) -> list[list[str]]:
        search = replace(
            self.search,
            sample=True,
            temperature=temperature,
            strength=AS_TRAINED,
            batch_size=max(1, min(self.search.batch_size, MOST_SAMPLES // count)),
        )
        if search.engine != "torch":  # only our search samples, and not at every precision
            search = replace(search, precision="fp32")
        generator = replace(self._writing(to), seed=int(torch.randint(2**62, ())))
        return generator.sample(texts, to.name, search, count)

    def learn_preferences(
        self, pairs: Sequence[PreferencePair], settings: PreferenceSettings, training: Training
    ) -> None:
        self.generator = replace(self.generator, engines={})  # they hold copies of the old weights
        train = replace(self.train_settings, learning_rate=self._learning_rate)
        trainer = preference_trainer(self.context, self.generator, pairs, settings, train, training)
        if training.dry_run:
            training.summarize(losses=trainer.try_first_step())
        else:
            trainer.train(training, dev_metric=None)

    # Saving and loading

    def save(self, folder: Path) -> None:
        generator = self.generator
        write_tensors(folder / WEIGHTS, generator.model.state_dict())
        self.features.save(folder / VOCABULARIES)
        facts = {
            "styles": generator.styles,
            "targets": generator.targets,
            "usual_length": generator.usual_length,
            "learning_rate": self._learning_rate,
        }
        write_json(folder / FACTS, facts)
        if generator.examples:
            write_json(folder / EXAMPLES, generator.examples)

    def load(self, folder: Path) -> None:
        check_search(self.search)
        facts = migrate.read_network(folder / FACTS)
        self._learning_rate = facts.get("learning_rate", self._learning_rate)
        self.features.load(folder / VOCABULARIES)
        with forked_random_state():
            model = self.model_part(self.features.counts(len(facts["styles"])))
        load_weights(model, read_tensors(folder / WEIGHTS)[0], folder / WEIGHTS)
        device = torch.device(self.context.device)
        generator = Generator(
            model.to(device),
            self.features,
            styles=facts["styles"],
            targets=list(dict.fromkeys(facts["targets"])),
            usual_length=facts["usual_length"],
            device=device,
            seed=self.context.seed,
            examples=read_json(folder / EXAMPLES) if example_count(model) else {},
            engines={},
        )
        members = load_members(generator, self.search.ensemble or (), self.context)
        self.generator = replace(generator, members=members)

    def export(self, folder: Path, to: Style) -> None:
        self._check_style(to)
        self.generator.model.export(folder, self.generator.styles.index(to.name), to.prefix)

    # Rewriting

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return self._writing(to).rewrite(texts, to.name, self.search)

    def rewrite_lines(self, lines: Sequence[str], to: Style, job: RewriteJob) -> list[str]:
        """Search all the lines at once, in batches of like length. Long ones are cut into parts."""
        generator = replace(self._writing(to), choose=job.choose)
        return generator.rewrite(
            lines, to.name, self.search, job.first_line, job.from_corpus, job.progress
        )

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        """Return the beam's rewrites. A line that was rewritten in parts has only its best."""
        beams: dict[str, Sequence[Candidate]] = {}

        def keep(
            to: str, sources: Sequence[str], found: Sequence[Sequence[Candidate]]
        ) -> list[str]:
            beams.update(zip(sources, found, strict=True))
            return [beam[0].text for beam in found]

        best = replace(self._writing(to), choose=keep).rewrite(texts, to.name, self.search)
        return [
            [Candidate(rewrite)]
            if isinstance(rewrite, NoRewrite) or text not in beams
            else list(beams[text])
            for text, rewrite in zip(texts, best, strict=True)
        ]

    def check_candidates(self) -> None:
        if self.search.beam == 1 or self.search.sample:
            raise StylekitError(
                "Only a beam offers several rewrites. Set search.beam above 1, with no sampling."
            )

    def check_examples(self) -> None:
        is_built = hasattr(self, "generator")
        if not example_count(self.generator.model if is_built else self.model_part(STAND_IN)):
            raise StylekitError(
                "Only a model whose adjuster reads examples, as `from_examples` does, can write a "
                "style that it was not trained on."
            )

    def decoding_settings(self) -> Mapping[str, Any]:
        names = ("beam", "batch_size", "strength", "engine", "precision", "allow_loops")
        return {name: getattr(self.search, name) for name in names}

    def with_decoding(self, **changes: Any) -> Self:
        for name, value in changes.items():
            try:
                changes[name] = options_of(SearchSettings)[name].validate(value, Path())
            except StylekitError as error:
                raise StylekitError(f"{name}: {error}") from error
        if "beam" in changes:  # to ask for a beam is to ask for a search
            changes["sample"] = False
        search = replace(self.search, **changes)
        check_search(search)
        return self._with_search(search)

    # Reporting

    def statistics(self) -> dict[str, float]:
        return self.generator.model.statistics()

    def provenance(self) -> dict[str, Any]:
        pretrained: dict[str, str] = {}
        for module in self.generator.model.modules():
            pretrained.update(getattr(module, "revisions", {}))
        return {"pretrained": pretrained, "added": self._extra_texts}

    def diagnostics(
        self,
        rewrites: Rewrites,
        dev: Sequence[Task],
        score: Callable[[Rewrites], dict[str, float]],
    ) -> Diagnostics:
        return diagnose(self.generator, self.search, rewrites, dev, score)

    def _with_search(self, search: SearchSettings) -> Self:
        changed = copy.copy(self)
        changed.search = search
        return changed

    def _writing(self, to: Style) -> Generator:
        """The generator, with the style's controls before every source, and any examples of it."""
        if to.examples and self.generator.examples:
            check_given_examples(to.examples, self.features)
            return replace(self.generator, prefix=to.prefix, examples={to.name: to.examples})
        self._check_style(to)
        return replace(self.generator, prefix=to.prefix)

    def _check_style(self, to: Style) -> None:
        targets = self.generator.targets
        if not to.name:
            raise StylekitError(
                f"A trained model writes only the styles of its corpus: {', '.join(targets)}. "
                "The systems `chat` and `openai` take a description or examples, and a model with "
                "the adjuster `from_examples` takes examples."
            )
        if to.name not in targets:
            raise StylekitError(
                f"This model does not write {to.name!r}. {choices(to.name, targets)}"
            )
