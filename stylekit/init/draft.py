"""Writing a first recipe, which says what was chosen and why."""

import json
import re
import textwrap
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stylekit.data.corpus import Corpus
from stylekit.errors import StylekitError
from stylekit.hardware import choose_device
from stylekit.hub import require_extra
from stylekit.init.choice import choose_judges, choose_metrics, choose_model
from stylekit.init.data_warnings import controls_described, data_warnings, repeats_sources
from stylekit.init.dataset import Given, dataset_table
from stylekit.init.minutes import estimate
from stylekit.init.profile import Profile, profile_of
from stylekit.recipe.keys import Source
from stylekit.recipe.recipe import recipe_from_table

JUDGE_SAMPLE = 200


@dataclass(frozen=True)
class Draft:
    """A first recipe, and what `init` says about it."""

    text: str  # of the TOML file
    report: list[str]  # for the terminal


def draft(given: Given, both_ways: bool, language: str | None, out: Path) -> Draft:
    """Read the user's data, and write the text of a recipe that suits it, to be saved at `out`."""
    table = dataset_table(given, out.parent)
    device = choose_device("auto")
    source = Source("init", out.resolve().parent)

    def load_corpus() -> Corpus:
        return recipe_from_table(out.stem, {"dataset": table}, source).resolve().load_corpus()

    corpus = load_corpus()
    if given.file and repeats_sources(corpus):
        table["merge_rows"] = True
        corpus = load_corpus()
    directions = corpus.directions if both_ways else corpus.directions[:1]
    data = profile_of(corpus, directions, language)
    model = choose_model(data, device.type == "cuda")
    advice = _missing_extra()
    judges = choose_judges(data)
    if advice and not model.pretrained:  # so that the recipe runs as it stands
        judges = [f"# {line}" for line in judges]
    if not data.paired:  # it learns each style from its rewrites of the other
        directions = corpus.directions
    names = list(map(str, directions))
    lines = [
        *_comment(model.reason),
        "# To try another model, name it here: `stylekit list recipes` has them under models/.",
        f"extends = {_toml(model.recipe)}",
        "",
        'baselines = ["lexicon"]  # word-for-word rules, which a model should beat',
        f"judge_sample = {JUDGE_SAMPLE}  # test sentences that the pretrained judges read",
        *([] if data.language == "en" else ['tagger = "none"  # the usual one is for English']),
        "",
        "[dataset]",
        *(f"{key} = {_toml(value)}" for key, value in table.items()),
        "",
        "[train]",
        f"directions = {_toml(names)}",
        "",
        "[metrics]",
        *choose_metrics(data),
        *judges,
    ]
    text = "\n".join(lines) + "\n"

    written = tomllib.loads(text)
    # Without its model, since resolving a pretrained one's table would fetch it.
    budget = recipe_from_table(out.stem, written, source).only("train", "judge_sample").resolve()
    steps, minutes = estimate(budget, model.recipe, data, device)
    report = [
        f"Data: {_described(corpus, data, given)}",
        f"Language: {data.language}." + ("" if language else " If that is wrong, give --language."),
        *controls_described(corpus),
        f"Model: {model.recipe}. {model.reason}",
        f"Directions: {', '.join(names)}." + _why_those(data, both_ways),
        f"Scores: {', '.join(written['metrics'])}, beside copying and `lexicon`."
        + ("" if data.language == "en" else " The judge of grammar knows only English."),
        f"Time: about {steps:,} steps, and about {max(1, round(minutes))} minutes in all on this "
        f"{'GPU' if device.type == 'cuda' else 'CPU'}, without downloads.",
    ]
    report += [f"Warning: {warning}" for warning in data_warnings(corpus, data)]
    if advice:
        report.append(advice if model.pretrained else f"{advice}\nThen take the # off the judges.")
    return Draft(text, report)


def _missing_extra() -> str:
    try:
        require_extra()
    except StylekitError as error:
        return str(error)
    return ""


def _described(corpus: Corpus, data: Profile, given: Given) -> str:
    train, dev, test = (len(split) for split in (corpus.train, corpus.dev, corpus.test))
    unpaired = sum(len(row.texts) == 1 for row in corpus.train) if data.paired else 0
    train -= unpaired
    kind = "pairs" if data.paired else "sentences with no pairs"
    text = f"{train + dev + test:,} {kind}: "
    text += f"{train:,} for training, {dev:,} for dev and {test:,} for testing."
    if unpaired:
        text += f" Training also has {unpaired:,} sentences with no partner."
    if not (given.file or data.paired) and given.pairs is None:
        text += " The files' lines do not seem to match. If they do, add --pairs."
    return text


def _why_those(data: Profile, both_ways: bool) -> str:
    if not data.paired:
        return " With no pairs, it needs both."
    return "" if both_ways else " --both-ways adds the reverse."


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")


def _toml(value: Any) -> str:
    """On one line, which tomli_w does not offer."""
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value)
        pairs = (f"{key} = {_toml(each)}" for key, each in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)
