"""Writing a first recipe for pairs, and the parts that any first recipe has."""

import json
import re
import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from stylekit.data.corpus import Corpus, Direction
from stylekit.errors import StylekitError
from stylekit.hardware import choose_device
from stylekit.hub import require_extra
from stylekit.init.choice import (
    Choice,
    choose_for_base,
    choose_judges,
    choose_metrics,
    choose_model,
)
from stylekit.init.data_warnings import controls_described, data_warnings
from stylekit.init.dataset import Given, relative_path
from stylekit.init.minutes import estimate, gpu_gigabytes
from stylekit.init.profile import Profile, profile_of
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import recipe_from_table
from stylekit.tables import RowReader

JUDGE_SAMPLE = 200


@dataclass(frozen=True)
class Draft:
    """A first recipe, and what `init` says about it."""

    text: str  # of the TOML file
    report: list[str]  # for the terminal


def draft_for_pairs(given: Given, dataset: dict[str, Any], corpus: Corpus, out: Path) -> Draft:
    """Write the text of a recipe that suits a corpus of pairs, to be saved at `out`."""
    device = choose_device("auto")
    directions = corpus.directions if given.both_ways else corpus.directions[:1]
    data = profile_of(corpus, directions, given.language)
    model = given_base(given, out) or choose_model(data, gpu_gigabytes(device))
    advice = missing_extra()
    judges = choose_judges(data, corpus.styles)
    if advice and not model.pretrained:  # so that the recipe runs as it stands
        judges = [f"# {line}" for line in judges]
    lacks_tagger = model.recipe == "models/lstm" and data.language != "en"
    lines = [
        *comment(model.reason),
        "# To try another model, name it here: `stylekit list recipes` has them under models/.",
        *toml_lines({"extends": model.recipe, **model.keys}),
        "",
        'baselines = ["lexicon"]  # word-for-word rules, which a model should beat',
        *(['tagger = "none"  # the usual one is for English'] if lacks_tagger else []),
        *shared_lines(dataset, directions, [*choose_metrics(data), *judges], model.train),
    ]
    text = "\n".join(lines) + "\n"

    written = tomllib.loads(text)
    report = [
        *data_described(corpus, data, given, dataset),
        f"Model: {model.recipe}. {model.reason}",
        f"Directions: {', '.join(map(str, directions))}."
        + ("" if given.both_ways else " --both-ways adds the reverse.")
        + ("" if given.styles else " --styles renames the styles."),
        f"Scores: {', '.join(written['metrics'])}, beside copying and `lexicon`."
        + ("" if data.language == "en" else " The judge of grammar knows only English.")
        + ("" if judges else " No judge of meaning knows this language."),
        f"Time: {_time(model, data, device)}",
    ]
    report += [f"Warning: {warning}" for warning in data_warnings(corpus, data)]
    if advice:
        report.append(advice if model.pretrained else f"{advice}\nThen take the # off the judges.")
    return Draft(text, report)


def given_base(given: Given, out: Path) -> Choice | None:
    """Return the model that trains the user's --base, if they gave one, for a recipe at `out`."""
    if not given.base:
        return None
    folder = Path(given.base).expanduser()
    if given.base.startswith((".", "/", "~")) and not folder.is_dir():
        raise StylekitError(f"--base: There is no folder {folder}.")
    if folder.is_dir():
        return choose_for_base(str(folder.resolve()), relative_path(folder, out.parent))
    return choose_for_base(given.base, given.base)


def _time(model: Choice, data: Profile, device: torch.device) -> str:
    """Say about how long a run of the model takes."""
    if model.work is None:
        return "not known for this model. The run shows it after a few steps."
    # `edit` has a trainer of its own, with BART's batches, for two epochs of the sources,
    # within 200 to 1,200 steps.
    is_edit = model.recipe == "models/edit"
    table = {"extends": "models/bart" if is_edit else model.recipe, "train": model.train}
    # Without its model, since resolving a pretrained one's table would fetch it.
    recipe = recipe_from_table("init", table, Source("init")).only("train")
    train = recipe.resolve().system.options["train"]
    if is_edit:
        sources = replace(data, pairs=data.sentences)
        steps, _ = estimate(model.recipe, replace(train, epochs=2), sources, 0, device, False)
        train = replace(train, max_steps=min(1200, max(200, steps)))
    steps, minutes = estimate(model.recipe, train, data, JUDGE_SAMPLE, device, False, model.work)
    return (
        f"about {steps:,} steps, and about {max(1, round(minutes))} minutes in all on this "
        f"{'GPU' if device.type == 'cuda' else 'CPU'}, without downloads."
    )


def shared_lines(
    dataset: Mapping[str, Any],
    directions: Sequence[Direction],
    metrics: Sequence[str],
    train: Mapping[str, Any] | None = None,
) -> list[str]:
    """Return a recipe's last top-level key, and its tables [dataset], [train] and [metrics]."""
    return [
        f"judge_sample = {JUDGE_SAMPLE}  # test sentences that the pretrained judges read",
        "",
        "[dataset]",
        *toml_lines(dataset),
        "",
        "[train]",
        *toml_lines({"directions": list(map(str, directions)), **(train or {})}),
        "",
        "[metrics]",
        *metrics,
    ]


def data_described(
    corpus: Corpus, data: Profile, given: Given, dataset: Mapping[str, Any]
) -> list[str]:
    """Return the lines that tell the user what was read."""
    train, dev, test = (len(split) for split in (corpus.train, corpus.dev, corpus.test))
    unpaired = sum(len(row.texts) == 1 for row in corpus.train) if data.paired else 0
    train -= unpaired
    kind = "pairs" if data.paired else "sentences with no pairs"
    text = f"Data: {train + dev + test:,} {kind}: "
    text += f"{train:,} for training, {dev:,} for dev and {test:,} for testing."
    if unpaired:
        text += f" Training also has {unpaired:,} sentences with no partner."
    if "split_column" in dataset:
        text += f" The column {dataset['split_column']} gives its splits."
    if isinstance(dataset.get("sheet"), dict):
        text += f" Its splits are on the sheets {', '.join(dataset['sheet'].values())}."
    if given.file and (keys := RowReader((), encoding=given.encoding).splits_in(given.file)):
        text += f" The file has its own splits: {', '.join(keys)}."
    if given.splits and ("split_column" in dataset or isinstance(dataset.get("sheet"), dict)):
        text += (
            f" Any {' or '.join(given.splits)} rows there are left out, for those that you gave."
        )
    advice = "" if given.language else " If that is wrong, give --language."
    return [text, f"Language: {data.language}.{advice}", *controls_described(corpus)]


def missing_extra() -> str:
    """Return the advice on installing what pretrained models need, or "" if it is installed."""
    try:
        require_extra()
    except StylekitError as error:
        return str(error)
    return ""


def comment(text: str) -> list[str]:
    """Return a text as the lines of a TOML comment."""
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")


def toml_lines(table: Mapping[str, Any]) -> list[str]:
    """Return a line of TOML for each key of a table."""
    return [f"{key} = {_toml(value)}" for key, value in table.items()]


def _toml(value: Any) -> str:
    """On one line, which tomli_w does not offer."""
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value)
        pairs = (f"{key} = {_toml(each)}" for key, each in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)
