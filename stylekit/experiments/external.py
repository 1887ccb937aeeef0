"""Scoring outputs that any system wrote to files."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from stylekit.data.corpus import Corpus, Direction, Task, check_style_name
from stylekit.data.text import read_aligned, read_text
from stylekit.errors import StylekitError, choices
from stylekit.evaluation.alignment import misalignment
from stylekit.evaluation.scoring import Evaluation, Scorer
from stylekit.experiments.checks import note_shadowing
from stylekit.hardware import choose_device
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Overrides, Source
from stylekit.recipe.recipe import Recipe, read_recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import make_manifest, write_record
from stylekit.runs.result import write_result

USUAL_METRICS = ("bleu", "chrf", "source_bleu", "pinc")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """One direction's files. Without a source, the dataset's test set is meant."""

    output: Path  # a line for each source line
    source: Path | None
    references: Sequence[Path]
    origin: str | None  # the source's style
    to: str | None  # the output's style
    encoding: str  # of all the files


class Outputs(NamedTuple):
    """Some system's outputs for one direction's test set."""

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
    """Read and score each direction's files, as `stylekit score` does. `out` keeps the result."""
    if out:
        RunFolder(out).check_empty()
    config = scoring_config(name, metrics, read_recipe(dataset) if dataset else None, overrides)
    scorer = scorer_for(config, metrics)
    corpus = config.load_corpus() if dataset else None
    read = []
    for files in given:
        others = None
        if corpus and not files.source:
            tasks = corpus.tasks("test", corpus.directions)
            others = [task.sampled(config.test_sample) for task in tasks]
        task, outputs = _read(files, corpus, config.test_sample)
        read.append(Outputs(task, outputs, str(files.output), others))
    return score_outputs(config, scorer, corpus, read, bool(metrics), out, device)


def score_outputs(
    config: Config,
    scorer: Scorer,
    corpus: Corpus | None,
    given: Sequence[Outputs],
    all_needed: bool,
    out: Path | None,
    device: str,
) -> Evaluation:
    """Score outputs, warning of any that do not fit their test set, and keep the result in `out`.

    A metric that lacks its references is left out, unless `all_needed` makes that an error.
    """
    given = [_with_same_accents(outputs) for outputs in given]
    causes = []
    for task, outputs, label, others in given:
        check_references(scorer, task, all_needed)
        if cause := misalignment(task, outputs, others):
            log.warning("%s may not fit the test set. %s", label, cause)
            causes.append(cause)
    scorer.prepare(corpus, choose_device(device))
    evaluation = scorer.evaluate([(outputs.task, outputs.outputs) for outputs in given])
    evaluation = evaluation.with_note("fit", " ".join(dict.fromkeys(causes)))
    if out:
        folder = RunFolder(out)
        with folder.locked():
            folder.check_empty()
            directions = [outputs.task.direction for outputs in given]
            manifest = make_manifest(config, corpus, directions, "score")
            table = config.to_table("dataset", "metrics", "judge_sample")
            write_record(folder, manifest, config, table)
            write_result(folder, evaluation)
    return evaluation


def _with_same_accents(given: Outputs) -> Outputs:
    """Write the outputs in the test set's Unicode form, since "é" is one character or two."""
    references = [text for row in given.task.references for text in row]
    test_set = "\n".join(references or given.task.sources)
    for form in ("NFC", "NFD"):
        if unicodedata.is_normalized(form, test_set):
            # An empty output is kept as it is, since it may be a `NoRewrite`.
            outputs = [text and unicodedata.normalize(form, text) for text in given.outputs]
            return given._replace(outputs=outputs)
    return given


def check_references(scorer: Scorer, task: Task, all_needed: bool) -> None:
    """Warn of metrics that a task has no references for, or refuse them if `all_needed`."""
    lacking = [key for key in scorer.metrics if key not in scorer.usable(task)]
    if lacking and (all_needed or not scorer.usable(task)):
        raise StylekitError(
            f"The metric {lacking[0]!r} needs references. Add --reference, or `references`."
        )
    if lacking:
        log.warning("Left out, for lack of references: %s.", ", ".join(lacking))


def scorer_for(config: Config, first: Sequence[str]) -> Scorer:
    """Build the config's metrics, starting with those named in `first`, in that order."""
    if not config.metrics:
        raise StylekitError("No metric is left to score with. Name one with --metric.")
    note_shadowing(part for _, part in config.parts("dataset", "metrics"))
    labels = [label for label in (*first, *config.metrics) if label in config.metrics]
    return Scorer({label: config.metrics[label] for label in labels}, config.judge_sample)


def scoring_config(
    name: str, metrics: Sequence[str], dataset: Recipe | None, overrides: Overrides
) -> Config:
    """Return the config of a command that only scores.

    Args:
        name: The name of the system whose outputs are scored.
        metrics: The labels of the metrics. With none, they are the dataset's or the usual ones.
        dataset: A recipe that gives the data, and the metrics' options.
        overrides: Changes to the metrics and the data.
    """
    recipe = dataset or Recipe(name)
    recipe = replace(
        recipe.only("seed", "dataset", "metrics", "test_sample", "judge_sample"), name=name
    )
    if not (metrics or recipe.mentions("metrics")):
        metrics = [*USUAL_METRICS, "accuracy"] if dataset else USUAL_METRICS
    if metrics:
        chosen: dict[str, object] = dict.fromkeys(recipe.only("metrics").resolve().metrics, False)
        chosen |= {label: {} for label in metrics}
        recipe = recipe.overridden({"metrics": chosen}, sources={"metrics": Source("--metric")})
    of_data = ("dataset", "test_sample") if dataset else ()
    return recipe.overridden(overrides, ("metrics", "judge_sample", "plugins", *of_data)).resolve()


def _read(files: Files, corpus: Corpus | None, sample: int | None) -> tuple[Task, list[str]]:
    paths = [*filter(None, [files.source]), files.output, *files.references]
    columns = [
        [*map(str.strip, lines)] for lines in read_aligned(paths, files.encoding, "--encoding")
    ]
    direction = direction_of(corpus, files.origin, files.to, bool(files.source))
    if corpus and not files.source:
        task = corpus.task("test", direction).sampled(sample)
        (outputs,) = columns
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
    tag = re.match(r"<\S+> ", rows[0][0])
    if tag and all(row[0].startswith(tag[0]) for row in rows):
        log.warning(
            "Every source starts with %s. It is scored as text, in the copy row too.",
            tag[0].strip(),
        )
    references = [[text for text in row[2:] if text] for row in rows]
    return Task(direction, [row[0] for row in rows], references), [row[1] for row in rows]


def direction_of(
    corpus: Corpus | None, origin: str | None, to: str | None, own_sources: bool
) -> Direction:
    """Return the direction of some outputs, from the styles that the user has named.

    With `own_sources` the user has given the sources too, so their style need not be known.
    """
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
