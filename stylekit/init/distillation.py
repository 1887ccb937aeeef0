"""A first recipe for text with no pairs: a teacher follows demonstrations, and a student learns."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.hardware import choose_device
from stylekit.init.choice import (
    ENGLISH_TEACHER,
    choose_judges,
    choose_metrics,
    choose_student,
    choose_teacher,
)
from stylekit.init.data_warnings import data_warnings
from stylekit.init.dataset import Given, relative_path
from stylekit.init.demonstrations import demonstration_warnings, read_pairs
from stylekit.init.draft import (
    JUDGE_SAMPLE,
    Draft,
    comment,
    data_described,
    given_base,
    missing_extra,
    shared_lines,
    toml_lines,
)
from stylekit.init.minutes import distillation_time, gpu_gigabytes
from stylekit.init.profile import profile_of
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import recipe_from_table
from stylekit.registry import Part

ANY_MODEL = "default"  # the name that is sent to a server, if the user gives none
PROMPTS = ("system_prompt", "prompt")  # the options of `chat` that `openai` must be given again


@dataclass(frozen=True)
class Teacher:
    """The teacher that the user asked for. A mistake in it is refused at once."""

    name: str | None  # a chat model's name or folder, or a server's address
    model: str | None  # the server's name for its model
    api_key_env: str | None  # the variable that holds the server's key

    def __post_init__(self) -> None:
        if self.is_server:  # `openai` refuses a key in any of these, and does not repeat it
            table = {"system": self.server_options()}
            recipe_from_table("init", table, Source("--teacher")).resolve()
        elif re.match(r"[\w.-]+:\d|[\w.-]+/v1/?$", self.name or ""):
            raise StylekitError(
                "--teacher: A server's address starts with http:// or https://. The name of its "
                "model goes in --teacher-model."
            )
        elif self.model or self.api_key_env:
            raise StylekitError(
                "--teacher-model and --api-key-env are for a server: give its address as --teacher."
            )

    @property
    def is_server(self) -> bool:
        """Whether the name is an address."""
        return "://" in (self.name or "")

    def server_options(self) -> dict[str, Any]:
        """Return the table of the system `openai` that asks this server."""
        options = {"name": "openai", "base_url": self.name, "model": self.model or ANY_MODEL}
        return options | ({"api_key_env": self.api_key_env} if self.api_key_env else {})


def draft_distillation(
    given: Given, teacher: Teacher, dataset: dict[str, Any], corpus: Corpus, out: Path
) -> Draft:
    """Write the text of a recipe that learns from demonstrations, to be saved at `out`."""
    assert given.demonstrations
    pairs = read_pairs(given.demonstrations, corpus)
    source, target = corpus.styles
    has_target_text = bool(corpus.texts("train", target))
    parent = "systems/distil_two_styles" if has_target_text else "systems/distil"
    shipped = _shipped_options(parent)
    needs_both = shipped["targets"] != "rewrites"
    directions = corpus.directions if given.both_ways or needs_both else corpus.directions[:1]
    data = profile_of(corpus, directions, given.language)
    device = choose_device("auto")

    usual = choose_teacher(data, gpu_gigabytes(device))
    teacher_options, teacher_line = _teacher(teacher, usual, shipped["teacher"], out.parent)
    teacher_options["demonstrations"] = dataset["demonstrations"]
    student_options, student_line = choose_student(data)
    if own := given_base(given, out):
        keys = {key.removeprefix("system."): value for key, value in own.keys.items()}
        student_options = {"extends": own.recipe, **keys}
        student_line = own.reason
    # What filters the pairs must not also judge the student.
    filters = {part.name for part in shipped["filters"]}
    metrics = [*choose_metrics(data, has_target_text), *choose_judges(data, corpus.styles)]
    metrics = [line for line in metrics if _metric_name(line) not in filters]
    lines = [
        *comment(
            "A teacher follows your demonstrations to rewrite your text, filters drop the bad "
            "pairs, and a student learns from the rest."
        ),
        *toml_lines({"extends": parent}),
        *shared_lines(dataset, directions, metrics),
        "",
        "[system]",
        f"size = {shipped['size']}  # the most sentences that the teacher rewrites, in a direction",
        "",
        "[system.teacher]",
        *toml_lines(teacher_options),
        *(["", "[system.student]", *toml_lines(student_options)] if student_options else []),
    ]

    most = shipped["size"] or data.sentences
    asked = sum(min(most, len(set(task.sources))) for task in corpus.tasks("train", directions))
    time = distillation_time(
        None if teacher.name else usual,
        None if student_options else shipped["student"].options["train"],
        replace(data, pairs=asked),
        shipped["targets"] == "both",
        JUDGE_SAMPLE,
        device,
    )
    report = [
        *data_described(corpus, data, given, dataset),
        f"Styles: {source} (--from) to {target}, by {len(pairs)} demonstrations."
        + (" It also learns the reverse." if directions[1:] else ""),
        f"Teacher: {teacher_line}",
        f"Student: {student_line}",
        f"Scores: {', '.join(map(_metric_name, metrics))}, beside copying."
        + ("" if has_target_text else " With text in the target style, --to adds a style judge."),
        f"Time: {time}",
    ]
    warnings = [
        *demonstration_warnings(given.demonstrations, pairs, target),
        *data_warnings(corpus, data),
    ]
    report += [f"Warning: {warning}" for warning in warnings]
    return Draft("\n".join(lines) + "\n", [*report, *filter(None, [missing_extra()])])


def _shipped_options(recipe: str) -> dict[str, Any]:
    """Return the options of `distil` in a shipped recipe."""
    # A folder stands in for each pretrained model, since resolving a name would fetch it.
    stand_ins = dict.fromkeys(["system.teacher.base", "system.student.model.base"], ".")
    shipped = recipe_from_table("init", {"extends": recipe}, Source("init"))
    return dict(shipped.overridden(stand_ins).resolve().system.options)


def _teacher(
    teacher: Teacher, usual: str, shipped: Part[Any], folder: Path
) -> tuple[dict[str, Any], str]:
    """Return the keys of [system.teacher] that differ from the shipped ones, and what to say."""
    if teacher.is_server:
        prompts = {key: shipped.options[key] for key in PROMPTS if shipped.options[key]}
        said = f"{teacher.name}, to which the run will send your training text."
        if not teacher.model:
            said += (
                " Give --teacher-model too: most servers ask for it, and answers are cached by it,"
                " so without it another model at this address would get this one's answers."
            )
        return teacher.server_options() | prompts, said
    name = teacher.name or usual
    is_folder = Path(name).expanduser().is_dir()
    base = relative_path(Path(name), folder) if is_folder else name
    said = f"{name}." + ("" if teacher.name else " --teacher names another, or a server.")
    return ({} if base == ENGLISH_TEACHER else {"base": base}), said


def _metric_name(line: str) -> str:
    """Return the name of the metric that a line of [metrics] sets."""
    return re.split(r"[ .]", line)[0]
