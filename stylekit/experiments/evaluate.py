"""A finished run's system on other data, or with another search or other metrics."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylekit import registry
from stylekit.data.corpus import Corpus, Direction, Task
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import Scorer
from stylekit.experiments.checks import check_reranking, note_shadowing
from stylekit.experiments.experiment import rewrite_and_score
from stylekit.experiments.external import check_references
from stylekit.experiments.guards import check_stored_judges
from stylekit.experiments.guides import GuideRecord
from stylekit.experiments.held_out import held_out_examples
from stylekit.experiments.loading import CHANGEABLE, LoadedRun
from stylekit.experiments.rewriting import Rewriter
from stylekit.recipe.config import Config
from stylekit.recipe.keys import Overrides, is_within
from stylekit.recipe.recipe import Recipe
from stylekit.runs.folder import RunFolder
from stylekit.runs.identity import runs_used
from stylekit.runs.record import make_manifest, write_record
from stylekit.runs.result import StoredResult, write_result
from stylekit.runs.seen import with_overlap

SCORING_KEYS = (
    "dataset",
    "metrics",
    "test_sample",
    "judge_sample",
)  # the keys that say how to score
log = logging.getLogger(__name__)


def evaluate_run(
    run: Path,
    out: Path,
    dataset: Recipe | None,
    overrides: Overrides,
    split: str,
    device: str,
    trust_plugins: bool,
    given: Task | None = None,
    metrics: Mapping[str, Any] | None = None,
) -> StoredResult:
    """Rewrite a split with a finished run, score it, and write the result.

    Args:
        run: The run's folder.
        out: A new folder for the result.
        dataset: A recipe whose data, and metrics if it has any, replace the run's.
        overrides: Changes to the run's recipe.
        split: "test" or "dev".
        device: Where the system and the judges compute.
        trust_plugins: Whether to run the folder's plugin files, and to use its addresses.
        given: Sentences to rewrite in place of the split.
        metrics: Tables of metrics by label, which replace the recipe's.
    """
    folder = RunFolder(out)
    with folder.locked():
        folder.check_empty()
        loaded = LoadedRun(run, trust_plugins, device, overrides, SCORING_KEYS)
        with loaded.record.explaining_plugins(trust_plugins):
            config = _recipe(loaded, dataset, overrides, metrics).resolve()
        check_stored_judges(config, "metrics", run, trust_plugins)
        check_reranking(config, loaded.system)
        note_shadowing(part for _, part in config.parts("dataset", "metrics", "rerank"))

        scorer = Scorer(config.metrics, config.judge_sample)
        if given:
            corpus = _training_text(config)
            tasks, dev = [_own_task(loaded, given)], list[Task]()
            check_references(scorer, given, bool(metrics))
        else:
            corpus = config.load_corpus()
            tasks, dev = _tasks(loaded, corpus, split, config.test_sample)
        scorer.prepare(corpus, loaded.device)
        reranker = loaded.load_reranker(corpus)
        reranker.check_apart_from(scorer)

        directions = [task.direction for task in tasks]
        examples = held_out_examples(config, corpus, directions) if corpus else {}
        rewriter = Rewriter(loaded.system, config.system.label, config.seed, reranker, examples)
        guides = GuideRecord(config, loaded.files)
        evaluation, _ = rewrite_and_score(rewriter, tasks, dev, scorer, guides, folder)
        evaluation = with_overlap(evaluation, [run, *runs_used(config)], split)

        # It records what was trained too, so that `compare` can tell systems apart.
        trained = loaded.manifest
        manifest = make_manifest(config, corpus, directions, "evaluate", split)
        manifest["seed"] = trained["seed"]
        manifest["trained_on"] = trained["data"]
        manifest["pretrained"] = trained["pretrained"]
        manifest["provenance"] = trained["provenance"]
        for key, digest in trained["inputs"].items():
            if not is_within(key, config.user_keys):
                manifest["inputs"][key] = digest
        losses = (
            {"losses": loaded.record.table["losses"]} if "losses" in loaded.record.table else {}
        )
        write_record(folder, manifest, config, config.to_table() | losses)

        training = StoredResult(run).training if loaded.files.metrics.exists() else {}
        budget = {key: training.get(key) for key in ("steps", "planned_steps")}
        statistics = loaded.system.statistics()
        write_result(folder, evaluation, split, budget=budget, statistics=statistics)
    return StoredResult(out)


def _recipe(
    loaded: LoadedRun,
    dataset: Recipe | None,
    overrides: Overrides,
    metrics: Mapping[str, Any] | None,
) -> Recipe:
    """The run's recipe, with the data and the metrics that the command gives."""
    recipe = stored = loaded.record.for_rewriting(loaded.trusted)
    replaced = []
    if dataset:
        replaced = [key for key in SCORING_KEYS if key == "dataset" or dataset.mentions(key)]
        recipe = recipe.without(*replaced).followed_by(dataset.only(*replaced))
    if metrics:
        replaced.append("metrics")
        recipe = recipe.without("metrics").overridden({"metrics": dict(metrics)})
    recipe = recipe.overridden(overrides, (*SCORING_KEYS, *CHANGEABLE))

    # A dataset or a metric that the command brings need not be the one that the run used.
    origins = {kind: dict(names) for kind, names in stored.scope.origins.items()}
    added = [file.module for file in recipe.scope.files if file not in stored.scope.files]
    for section, plugins in (("dataset", registry.datasets), ("metrics", registry.metrics)):
        if section in replaced:
            origins[plugins.kind] = {}
        for name in (name for module in added for name in plugins.registered_by(module)):
            origins.get(plugins.kind, {}).pop(name, None)
    return recipe.with_origins(origins)


def _tasks(
    loaded: LoadedRun, corpus: Corpus, split: str, sample: int | None
) -> tuple[list[Task], list[Task]]:
    """The tasks of the split, and those of dev, in the directions that the run can rewrite."""
    if lacking := [name for name in loaded.controls if name not in corpus.controls]:
        raise StylekitError(f"The run takes the control {lacking[0]!r}, and this data has none.")
    corpus = replace(corpus, controls=list(loaded.controls))
    known = [Direction(*pair) for pair in loaded.manifest["directions"]]
    # A source style that the system never saw is fair, since only the target must be known.
    new = [
        direction
        for direction in corpus.directions
        if direction.source not in loaded.manifest["styles"] and direction.target in loaded.styles
    ]
    directions = [direction for direction in corpus.directions if direction in known + new]
    tasks = [task.sampled(sample) for task in corpus.tasks(split, directions)]
    if not tasks:
        raise StylekitError(
            f"The model rewrites {', '.join(map(str, known))}, and the {split} split has no "
            f"such sentences. The data's styles are {', '.join(corpus.styles)}."
        )
    trained = [direction for direction in directions if direction.target in loaded.styles]
    return tasks, corpus.tasks("dev", trained)


def _own_task(loaded: LoadedRun, given: Task) -> Task:
    """The user's sentences, in the run's headline direction unless they name a target style."""
    to = loaded.style(given.direction.target or loaded.directions[0].target)
    direction = next(known for known in loaded.directions if known.target == to.name)
    columns = [to.controls] * len(given.sources) if to.controls else ()
    return replace(given, direction=direction, columns=columns, controls=list(to.controls))


def _training_text(config: Config) -> Corpus | None:
    """The corpus, for metrics that learn from it. If it has gone, the others do without."""
    try:
        return config.load_corpus()
    except StylekitError as error:
        log.warning("The metrics have no training text: %s", error)
        return None
