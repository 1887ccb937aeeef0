"""Improving a trained system by rewards on its own samples."""

import json
import logging
import random
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

import stylekit
from stylekit import Style
from stylekit_plugins.systems.preference_pairs import (
    Reward,
    Samples,
    mean_rewards,
    preference_pairs,
    scored,
)
from stylekit_plugins.systems.synthetic_data import rows_by_controls

GROUP = 128  # sources whose samples and scores a run that is cut off may lose
IN_A_DRY_RUN = 4  # sources in each direction
HISTORY = "rounds.json"  # the figures of each finished round
log = logging.getLogger("stylekit")


class Preference(stylekit.System):
    """Samples rewrites, scores them with metrics, and trains on the best against the worst.

    Each round takes new sources, and goes on from the last round's weights. A sample's reward is
    the product of its scores, each to the power of its weight. A source teaches nothing if its best
    sample is a copy of it, or leads the worst by less than `margin`. It needs no pairs, and no text
    in the target style.

    Paper: Liu and May (2025), for STAMP, https://aclanthology.org/2025.naacl-long.135
    Paper: Rafailov et al. (2023), for DPO, https://arxiv.org/abs/2305.18290
    Paper: Xu et al. (2024), for CPO, https://arxiv.org/abs/2401.08417

    Options:
        start: The system to improve: a model's recipe, a `distil`, `chat` with LoRA, or a finished
            `run` of any of them, which is left as it is.
        rewards: Metrics, each with a `weight`, as in [rerank]. None may be a judge of the result.
            A negative weight turns a metric round.
        samples: The rewrites to draw of each source.
        rounds: How many times to sample and train.
        method: "cpo", "dpo", or "best", which is cross-entropy on the best sample alone.
        size: The most sources in each direction, in each round.
        temperature: The temperature of the sampling.
        margin: The points of reward, out of 100, by which a chosen sample must lead a rejected one.
        beta: β of DPO and CPO.
        epochs: The passes over each round's pairs.
        batch_size: The pairs in a training step.
        learning_rate: The peak learning rate. By default, `start` takes one that suits its weights.
    """

    fit_options = (
        *("start.folder", "rewards", "samples", "rounds", "method", "size", "temperature"),
        *("margin", "beta", "epochs", "batch_size", "learning_rate"),
    )

    def __init__(
        self,
        context: stylekit.Context,
        *,
        start: stylekit.Part[stylekit.System],
        rewards: stylekit.WeightedMetrics,
        samples: Annotated[int, Field(ge=2, le=256)] = 8,
        rounds: PositiveInt = 3,
        method: Literal["best", "dpo", "cpo"] = "cpo",
        size: PositiveInt | None = 1000,
        temperature: PositiveFloat = 1.0,
        margin: Annotated[NonNegativeFloat, Field(le=100)] = 5.0,
        beta: PositiveFloat = 0.1,
        epochs: PositiveFloat = 1.0,
        batch_size: PositiveInt = 16,
        learning_rate: PositiveFloat | None = None,
    ) -> None:
        self.seed = context.seed
        self.start_part = start
        self.start = start(context)
        self.reward_parts = rewards
        self.samples = samples
        self.rounds = rounds
        self.size = size
        self.temperature = temperature
        self.margin = margin
        self.settings = stylekit.PreferenceSettings(
            method=method,
            beta=beta,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
        )
        self.history: list[dict[str, float]] = []  # the figures of each round
        self.sampled: dict[int, list[Samples]] = {}  # by round

    @cached_property
    def rewards(self) -> dict[str, Reward]:
        """The rewards by label. They are built on first use, since a finished run needs none."""
        return {
            label: Reward(stylekit.Guide(part), settings.weight)
            for label, (part, settings) in self.reward_parts.items()
        }

    def trainable(self) -> stylekit.System:
        """Return the policy: the system within `start` that samples, learns and rewrites."""
        return self.start.trainable()

    def check_setup(self) -> None:
        if not self.rewards:
            raise stylekit.StylekitError("system.rewards: Give a metric whose weight is not 0.")

    # Training

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        self.check_setup()
        self._check_start()  # not in `check_setup`, since it loads a finished run's weights
        for reward in self.rewards.values():
            training.prepare_guide(reward.guide)
        tasks = self._sources(corpus, training.directions)
        for task in tasks:  # so that a reward which cannot score these fails before any training
            scored(task.only([0]), [task.sources[:1]], self.rewards)
        training.stage("start", self.start, corpus)
        self._check_start()
        for task in tasks[1:]:  # so that a style which it does not write fails before any sampling
            self.rewrite(task.sources[:1], _style(task, 0))

        history = training.folder / HISTORY
        self.history = stylekit.read_json(history) if history.exists() else []
        rounds = 1 if training.dry_run else self.rounds
        finished = len(self.history)
        no_text = replace(corpus, train=())  # a round learns only from its pairs
        for number in range(1, rounds + 1):
            self.sampled[number] = self._sampled(number, tasks, training)
            if number < finished:  # a resumed run needs only the last finished round's weights
                continue
            pairs, skipped = preference_pairs(self.sampled[number], self.margin)
            stage = Round(self.trainable(), pairs, self.settings)
            training.stage(f"round_{number}", stage, no_text)
            if number > finished:
                self._report(number, len(pairs), skipped, training)
                stylekit.write_json(history, self.history)
            shutil.rmtree(training.folder / f"round_{number - 1}", ignore_errors=True)
        training.summarize(steps=rounds, planned_steps=rounds)

    def _check_start(self) -> None:
        try:
            self.trainable()
        except stylekit.StylekitError as error:
            raise type(error)(
                f"system.start: `preference` cannot train this {self.start_part.name!r}. {error}"
            ) from error

    def _sources(
        self, corpus: stylekit.Corpus, directions: Sequence[stylekit.Direction]
    ) -> list[stylekit.Task]:
        """Return the distinct training sources of each direction that has any, shuffled."""
        needing = [label for label, reward in self.rewards.items() if reward.guide.needs_references]
        tasks = []
        for direction in directions:
            distinct = {}
            for row in corpus.train:
                if direction.source in row.texts and (not needing or row.answers(direction.target)):
                    controls = [tuple(row.columns.get(name, ())) for name in corpus.controls]
                    distinct[row.texts[direction.source], *controls] = row
            rows = list(distinct.values())
            random.Random(self.seed).shuffle(rows)
            rows = rows[: self.size * self.rounds] if self.size else rows
            task = stylekit.Task(
                direction,
                [row.texts[direction.source] for row in rows],
                [row.answers(direction.target) for row in rows],
                corpus.signature,
                [row.columns for row in rows],
                corpus.controls,
            )
            tasks += [task] if rows else []
        if not tasks:
            lacking = f"references, which {needing[0]!r} reads" if needing else "source to rewrite"
            raise stylekit.StylekitError(f"system.rewards: The training text has no {lacking}.")
        return tasks

    def _sampled(
        self, number: int, tasks: Sequence[stylekit.Task], training: stylekit.Training
    ) -> list[Samples]:
        """Sample and score a round's sources, or read those that a run which was cut off had."""
        groups = []
        for task in tasks:
            total = len(task.sources)
            size = min(total, IN_A_DRY_RUN if training.dry_run else self.size or total)
            rows = [row % total for row in range((number - 1) * size, number * size)]
            rows.sort(key=lambda row: len(task.sources[row]))  # so that a batch has little padding
            groups += [task.only(rows[first : first + GROUP]) for first in range(0, size, GROUP)]

        sampled = []
        sources = sum(len(group.sources) for group in groups)
        progress = stylekit.Progress(f"Sampling and scoring, in round {number}", sources)
        for index, group in enumerate(groups):
            file = training.folder / f"samples.{number}.{index}.json"
            if not file.exists():
                # A seed for each group, so that a resumed run draws what an unbroken one does.
                torch.manual_seed(random.Random(f"{self.seed} {number} {index}").getrandbits(63))
                stylekit.write_json(file, scored(group, self._drawn(group), self.rewards))
            sampled += [Samples(*row) for row in stylekit.read_json(file)]
            progress.advance(len(group.sources))
        return sampled

    def _drawn(self, task: stylekit.Task) -> list[list[str]]:
        """Sample rewrites of each of a task's sources, with its own controls."""
        styles = [_style(task, row) for row in range(len(task.sources))]
        drawn: dict[int, list[str]] = {}
        for rows in rows_by_controls(styles):
            style = styles[rows[0]]
            texts = task.only(rows).sources
            samples = self.trainable().sample(texts, style, self.samples, self.temperature)
            drawn |= zip(rows, samples, strict=True)
        return [drawn[row] for row in range(len(task.sources))]

    def _report(
        self, number: int, pairs: int, skipped: Mapping[str, int], training: stylekit.Training
    ) -> None:
        """Log the rewards of a round's samples, and the dev score of its new weights."""
        figures = mean_rewards(self.sampled[number], self.samples) | {"pairs": pairs, **skipped}
        self.history.append(figures)
        training.report(number, self.rounds, details={"statistics": figures})
        if training.dry_run:
            return
        if not pairs:
            log.warning(
                f"Round {number} found no pair to learn from. Try a higher system.temperature, so "
                "that the samples differ more, or a lower system.margin."
            )
        training.score(number, self.rounds)

    # Saving and reporting

    def save(self, folder: Path) -> None:
        # The samples are only for people to read, so `load` leaves them, and no export has them.
        lines = [
            json.dumps({"round": number, **samples._asdict()}, ensure_ascii=False) + "\n"
            for number, sampled in self.sampled.items()
            for samples in sampled
        ]
        if lines:
            stylekit.write_whole(folder / "samples.jsonl", "".join(lines))
        stylekit.write_json(folder / HISTORY, self.history)
        (folder / "start").mkdir()
        self.start.save(folder / "start")

    def load(self, folder: Path) -> None:
        self.history = stylekit.read_json(folder / HISTORY)
        self.start.load(folder / "start")

    def statistics(self) -> dict[str, float]:
        pairs = sum(figures["pairs"] for figures in self.history)
        return self.start.statistics() | {"preference_pairs": pairs}

    def diagnostics(self, *_: Any, **__: Any) -> stylekit.Diagnostics:
        if any(figures["pairs"] for figures in self.history):
            return stylekit.Diagnostics()
        note = "No round found a preference pair, so this is `start` as it was."
        return stylekit.Diagnostics(notes={"preference": note})

    # Rewriting is all the policy's.

    @property
    def batch_invariant(self) -> bool:  # type: ignore[override]
        return self.trainable().batch_invariant

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return self.trainable().rewrite(texts, to)

    def rewrite_lines(self, lines: Sequence[str], to: Style, job: stylekit.RewriteJob) -> list[str]:
        return self.trainable().rewrite_lines(lines, to, job)

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[stylekit.Candidate]]:
        return self.trainable().candidates(texts, to)

    def check_candidates(self) -> None:
        self.trainable().check_candidates()

    def check_examples(self) -> None:
        self.start.check_examples()

    def decoding_settings(self) -> Mapping[str, Any]:
        return self.trainable().decoding_settings()

    def with_decoding(self, **changes: Any) -> stylekit.System:
        return self.trainable().with_decoding(**changes)

    def for_dev_scoring(self) -> stylekit.System:
        return self.trainable().for_dev_scoring()

    def export(self, folder: Path, to: Style) -> None:
        self.trainable().export(folder, to)


class Round(stylekit.System):
    """The policy's training on one round's pairs, as a stage that can be resumed and loaded."""

    def __init__(
        self,
        policy: stylekit.System,
        pairs: Sequence[stylekit.PreferencePair],
        settings: stylekit.PreferenceSettings,
    ) -> None:
        self.policy = policy
        self.pairs = pairs
        self.settings = settings

    def fit(self, corpus: stylekit.Corpus, training: stylekit.Training) -> None:
        # A stage with a folder is saved. Even a round with no pairs must be, since the last one's
        # weights are then removed.
        training.folder.mkdir(exist_ok=True)
        if self.pairs:
            self.policy.learn_preferences(self.pairs, self.settings, training)

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return self.policy.rewrite(texts, to)

    def save(self, folder: Path) -> None:
        self.policy.save(folder)

    def load(self, folder: Path) -> None:
        self.policy.load(folder)


def _style(task: stylekit.Task, row: int) -> Style:
    """The task's target style, with one sentence's controls."""
    return Style(
        task.direction.target, controls=task.controls_of(row), source=task.direction.source
    )
