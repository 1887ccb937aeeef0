"""A chat model as a judge."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

import stylekit
from stylekit import Part
from stylekit_plugins.systems.answers import between_tags
from stylekit_plugins.systems.prompting import Prompting

PAIR = "Source: {source}\nRewrite: {output}\n\n"
PROMPTS = {
    "meaning": PAIR
    + "Apart from its style, how much of the source's meaning does the rewrite keep?",
    "style": "Text: {output}\n\nHow well does the text have this style: {style}?",
    "grammar": "Text: {output}\n\nHow grammatical and natural is the text?",
}
SCALE = " Put one number, from 1 (worst) to 5 (best), between <rating> and </rating>."
NUMBER_ALONE = re.compile(r"[*\s]*([1-5](?:\.\d+)?)(?:\s*/\s*5)?[.*\s]*")  # such as **4**, or 4/5
FEW = 5  # unrated outputs, which are left out however few the others are
# What says how a system is reached, and not what it answers.
UNSIGNED = ("prompt", "base_url", "batch_size")


class Ask(stylekit.Metric):
    """A chat model's rating of each output, from 1 to 5, scaled to run from 0 to 100.

    An answer with no rating is left out, and a note says how many there were. If most have none,
    there is no score. An empty output scores 0.
    Set it against people with `stylekit correlate` before you trust it.

    Options:
        system: A `chat` or `openai` system. Its own `prompt` is not used.
        aspect: "meaning", "style" or "grammar", each of which has a prompt.
        prompt: One of your own, with {output}, and perhaps {source} and {style}. It must ask for a
            number from 1 to 5, best between <rating> and </rating>, or else alone.
    """

    costly = True

    def __init__(
        self,
        *,
        system: Part[stylekit.System],
        aspect: Literal["meaning", "style", "grammar"] = "meaning",
        prompt: str | None = None,
    ) -> None:
        if not issubclass(system.plugin, Prompting):
            raise stylekit.StylekitError(
                f"`ask` needs `chat` or `openai`, and not {system.name!r}."
            )
        self.part = system
        self.prompt = prompt or PROMPTS[aspect] + SCALE
        if "{output}" not in self.prompt:
            raise stylekit.StylekitError(
                "The judge's prompt needs {output}, where the rewrite goes."
            )
        self.ratings: dict[str, float] = {}  # by question. NaN stands for no rating

    def prepare(self, corpus: stylekit.Corpus | None) -> None:
        part = replace(self.part, options={**self.part.options, "prompt": "{text}"})
        system = part(stylekit.Context(device=str(stylekit.judge_device())))
        assert isinstance(system, Prompting)
        self.system = system
        system.tag = "rating" if "<rating>" in self.prompt else None

    def statistics(self, task: stylekit.Task, outputs: Sequence[str]) -> np.ndarray:
        style = self.system.described(stylekit.Style(task.direction.target))
        questions = [
            self._question({"{source}": source, "{output}": output, "{style}": style})
            if output.strip()
            else ""
            for source, output in zip(task.sources, outputs, strict=True)
        ]
        distinct = dict.fromkeys(filter(None, questions))
        unasked = [question for question in distinct if question not in self.ratings]
        if unasked:
            answers = self.system.ask(unasked, stylekit.Style(), rating_in, several=False)
            for question, (first, *_) in zip(unasked, answers, strict=True):
                self.ratings[question] = float(first.text or "nan")
        ratings = [self.ratings[question] if question else 1 for question in questions]
        unrated = sum(map(math.isnan, ratings))
        if unrated > max(FEW, len(ratings) / 2):  # the rest would not stand for the outputs
            raise stylekit.StylekitError(
                f"The judge of `ask` gave no rating for {unrated:,} of {len(ratings):,} outputs. "
                "Have its prompt ask for the number between <rating> and </rating>, or use "
                "another model."
            )
        return 25 * (np.array(ratings, dtype=float) - 1)

    def total(self, statistics: np.ndarray) -> float:
        rated = statistics[~np.isnan(statistics)]
        return float(rated.mean()) if len(rated) else math.nan

    def signature(self, task: stylekit.Task) -> str:
        left_out = (*UNSIGNED, *self.part.plugin.free_options, *self.part.plugin.fit_options)
        options = {
            key: value.name if isinstance(value, Path) else value
            for key, value in self.part.options.items()
            if value and key not in left_out
        }
        style = f"|to:{task.direction.target}" if "{style}" in self.prompt else ""
        return f"{self.part.name}:{json.dumps(options)}|prompt:{json.dumps(self.prompt)}{style}"

    def judges(self) -> set[str]:
        return {f"asked {self.part.options.get('base') or self.part.options.get('model')}"}

    def note(self) -> str:
        failed = sum(map(math.isnan, self.ratings.values()))
        note = f"{failed:,} of its {len(self.ratings):,} answers hold no rating, and are left out."
        return note if failed else ""

    def _question(self, values: dict[str, str]) -> str:
        """Fill in the prompt's fields in one pass, so that braces in a user's text stay text."""
        return re.sub(r"\{(source|output|style)\}", lambda match: values[match[0]], self.prompt)


def rating_in(answer: str, question: str) -> str:
    """Return the rating in a judge's answer, or a `NoRewrite` if it has none.

    It is a number from 1 to 5 that stands alone, between the tags or on the answer's first line.
    """
    # The question spells the tags only as an instruction, so it is no source of inner ones.
    tagged = between_tags(answer, "rating", source="")
    first_line = answer.strip().removeprefix("<rating>").strip().partition("\n")[0]
    number = NUMBER_ALONE.fullmatch(first_line if tagged is None else tagged)
    if number and float(number[1]) <= 5:
        return number[1]
    return stylekit.NoRewrite(question, "no rating")
