"""Scoring outputs that any system wrote to files."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from stylekit.data.corpus import Corpus, Direction, Task, check_style_name
from stylekit.data.text import read_aligned, read_text
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.fit import misfit
from stylekit.evaluation.scoring import Evaluation, Scorer
from stylekit.hardware import choose_device
from stylekit.recipe.layers import Layer, Overrides, under
from stylekit.recipe.origins import note_rivals
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, write_record
from stylekit.runs.result import write_result

USUAL_METRICS = ("bleu", "chrf", "source_bleu", "pinc")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """One direction's files. Without a source, the dataset's test set is meant."""

    output: Path
    source: Path | None
    references: Sequence[Path]
    origin: str | None  # the source's style
    to: str | None
    encoding: str


class Outputs(NamedTuple):
    task: Task
    outputs: Sequence[str]
    label: str  # for messages
    others: Sequence[Task] | None = None  # the test set's other directions, if they are known


def score_files(
    name: str,
    given: Sequence[Files],
    metrics: Sequence[str],
    dataset: str | None,
    overrides: Overrides,
    out: Path | None,
    device: str = "auto",
) -> Evaluation:
    if out:
        RunFolder(out).check_empty()
    recipe = recipe_for(name, metrics, dataset, overrides)
    scorer, corpus = scorer_for(recipe, metrics), recipe.load_corpus() if dataset else None
    given_outputs = []
    for files in given:
        others = None
        if corpus and not files.source:
            others = [
                t.sampled(recipe.test_sample) for t in corpus.tasks("test", corpus.directions)
            ]
        given_outputs.append(
            Outputs(*_read(files, corpus, recipe.test_sample), str(files.output), others)
        )
    return score_outputs(recipe, scorer, corpus, given_outputs, bool(metrics), out, device)


def score_outputs(
    recipe: Recipe,
    scorer: Scorer,
    corpus: Corpus | None,
    given: Sequence[Outputs],
    all_needed: bool,
    out: Path | None,
    device: str,
) -> Evaluation:
    """Unless `all_needed`, a metric that lacks its references is left out."""
    misfits = []
    for task, outputs, label, others in given:
        check_references(scorer, task, all_needed)
        if cause := misfit(task, outputs, others):
            log.warning("%s may not fit the test set. %s", label, cause)
            misfits.append(cause)
    scorer.prepare(corpus, choose_device(device))
    evaluation = scorer.evaluate([(each.task, each.outputs) for each in given])
    evaluation = evaluation.with_note("fit", " ".join(dict.fromkeys(misfits)))
    if out:
        folder, sections = RunFolder(out), ["dataset"] if corpus else []
        sections += ["metrics", "judge_sample"]
        with folder.locked():
            folder.check_empty()
            directions = [each.task.direction for each in given]
            manifest = make_manifest(recipe, corpus, directions, recipe.parts(*sections), "score")
            write_record(folder, manifest, recipe, recipe.to_table(*sections))
            write_result(folder, evaluation)
    return evaluation


def check_references(scorer: Scorer, task: Task, all_needed: bool) -> None:
    lacking = [key for key in scorer.metrics if key not in scorer.usable(task)]
    if lacking and (all_needed or not scorer.usable(task)):
        raise StylekitError(
            f"The metric {lacking[0]!r} needs references. Add --reference, or `references`."
        )
    if lacking:
        log.warning("Left out, for lack of references: %s.", ", ".join(lacking))


def scorer_for(recipe: Recipe, first: Sequence[str]) -> Scorer:
    """With the metrics that were asked for first, in that order."""
    if not (parts := recipe.metrics):
        raise StylekitError("No metric is left to score with. Name one with --metric.")
    sections = [key for key in ("dataset", "metrics") if under(recipe.layers, key)]
    note_rivals(recipe.parts(*sections))
    return Scorer(
        {key: parts[key] for key in (*first, *parts) if key in parts}, recipe.judge_sample
    )


def recipe_for(
    name: str, metrics: Sequence[str], dataset: str | Recipe | None, overrides: Overrides
) -> Recipe:
    recipe = read_recipe(dataset) if isinstance(dataset, str) else dataset or Recipe(name, [], [])
    if not (metrics or under(recipe.layers, "metrics")):
        metrics = [*USUAL_METRICS, "accuracy"] if dataset else USUAL_METRICS
    others = {name: False for name in recipe.metrics if metrics}
    chosen = Layer({"metrics": others | {each: {} for each in metrics}}, "--metric", Path.cwd())
    recipe = replace(recipe, name=name, layers=[*recipe.layers, chosen])
    of_data = ("dataset", "test_sample") if dataset else ()
    return recipe.overridden(overrides, only=("metrics", "judge_sample", "plugins", *of_data))


def _read(files: Files, corpus: Corpus | None, sample: int | None) -> tuple[Task, list[str]]:
    paths = [*filter(None, [files.source]), files.output, *files.references]
    columns = [
        [*map(str.strip, lines)] for lines in read_aligned(paths, files.encoding, "--encoding")
    ]
    direction = direction_of(corpus, files.origin, files.to, bool(files.source))
    if corpus and not files.source:
        task, (outputs,) = corpus.task("test", direction).sampled(sample), columns
        missing = len(task.sources) - len(outputs)
        ended = read_text(files.output, files.encoding).count("\n")
        if missing < 0 or (missing and ended < len(task.sources)):
            raise StylekitError(
                f"{files.output} has {len(outputs)} lines, and the test set of {direction} has "
                f"{len(task.sources)}"
                + (", by test_sample. --set test_sample=false gives it all." if sample else ".")
            )
        return task, outputs + [""] * missing  # its last outputs were blank

    numbered = list(enumerate(zip(*columns, strict=True), 1))
    rows = [row for _, row in numbered if any(row)]
    if not rows:
        raise StylekitError(f"{files.output} has no lines to score.")
    if blank := len(numbered) - len(rows):
        log.warning("Lines that are blank in every file are left out: %d.", blank)
    for number, row in numbered:
        if files.references and any(row) and not any(row[2:]):
            raise StylekitError(f"{files.references[0]}, line {number}: There is no reference.")
    if (tag := re.match(r"<\S+> ", rows[0][0])) and all(r[0].startswith(tag[0]) for r in rows):
        log.warning(
            "Every source starts with %s. It is scored as text, in the copy row too.",
            tag[0].strip(),
        )
    references = [[text for text in row[2:] if text] for row in rows]
    return Task(direction, [row[0] for row in rows], references), [row[1] for row in rows]


def direction_of(
    corpus: Corpus | None, origin: str | None, to: str | None, own_sources: bool
) -> Direction:
    if corpus is None:
        check_style_name(to or "output")
        return Direction(origin or "source", to or "output")
    if to not in corpus.styles:
        problem = f"The data has no style {to!r}." if to else "Name the target with --to."
        raise StylekitError(f"{problem} {choices(to or '', corpus.styles)}")
    others = [style for style in corpus.styles if style != to]
    if origin is None and (own_sources or len(others) == 1):
        return Direction("source" if others[1:] else others[0], str(to))
    if origin not in others:
        raise StylekitError(f"Name the source's style with --from. {choices('', others)}")
    return Direction(str(origin), str(to))
