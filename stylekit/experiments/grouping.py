"""From result folders to the systems of a comparison: runs that differ only by seed are one."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import COPY, ScoredSystem
from stylekit.experiments.rescoring import check_unedited, on_the_same_sentences
from stylekit.recipe.layers import read_layer
from stylekit.recipe.options import entries
from stylekit.recipe.settings import FIRST_TRAIN_SETTINGS
from stylekit.registry import BUILT_IN, REGISTRIES, Scope, built_ins
from stylekit.runs.folder import TEMPORARY, RunFolder
from stylekit.runs.record import movable_keys, weights_of
from stylekit.runs.result import StoredResult
from stylekit.runs.resuming import MAY_CHANGE, free_keys
from stylekit.runs.upgrades import stored_origins, with_new_defaults

log = logging.getLogger(__name__)


def find_results(path: Path) -> list[StoredResult]:
    """The result in a folder, or else all those below it."""
    if not path.is_dir():
        raise StylekitError(
            f"{path} is not a folder. `stylekit score --out` makes one from a file."
        )
    if (manifest := RunFolder(path).manifest).exists():
        return [_checked(path)]
    found: list[StoredResult] = []
    for each in sorted(path.rglob(manifest.name), key=lambda each: each.parent.parts):
        if any(each.is_relative_to(result.files.baselines) for result in found):
            continue  # it comes with its run
        try:
            found.append(_checked(each.parent))
        except StylekitError as error:  # a run that diverged must not hide the others
            log.warning("Left out: %s", error)
    if not found:
        raise StylekitError(f"{path} holds nothing finished by run, score or evaluate.")
    return found


def _checked(folder: Path) -> StoredResult:
    result = StoredResult(folder)
    result.evaluation  # noqa: B018  (reading it checks the text's hashes)
    check_unedited(result)
    return result


def read_systems(
    paths: Sequence[Path], baseline: Path | None
) -> tuple[list[ScoredSystem], ScoredSystem | None]:
    """The systems, and the one among them that is the baseline."""
    chosen = find_results(baseline) if baseline else []
    every = [result for path in paths for result in find_results(path)] + chosen
    groups: dict[tuple[str, int], list[StoredResult]] = {}
    repeats: Counter[tuple[str, int]] = Counter()
    results = list({result.folder.resolve(): result for result in every}.values())
    results += _baselines(results)
    evaluations = dict(zip(results, on_the_same_sentences(results), strict=True))
    for result in results:
        identity, seed = _identity(result), result.manifest["seed"]
        # The same seed again is no further evidence, so it gets a row of its own.
        groups.setdefault((identity, repeats[identity, seed]), []).append(result)
        repeats[identity, seed] += 1

    names = Counter([COPY, *(_name(runs[0]) for runs in groups.values())])
    systems, baselines = list[ScoredSystem](), []
    for runs in groups.values():
        runs.sort(key=lambda run: run.manifest["seed"])
        name = _name(runs[0])
        name = name if names[name] == 1 else f"{name} ({_place(runs[0], len(systems) + 1)})"
        folders = [run.folder.resolve() for run in runs]
        systems.append(ScoredSystem(name, [evaluations[run] for run in runs], folders))
        if {*folders} & {run.folder.resolve() for run in chosen}:
            baselines.append(systems[-1])
    if baselines[1:]:
        raise StylekitError(
            f"The baseline must be one system, and {baseline} holds {len(baselines)}."
        )
    return systems, baselines[0] if baselines else None


def _baselines(results: Sequence[StoredResult]) -> list[StoredResult]:
    """Those that the runs bring. Runs on the same data bring the same one, which is shown once."""

    def scores(result: StoredResult) -> str:
        return json.dumps([result.metrics.get("texts"), result.metrics["test"]])

    brought = {scores(each): each for result in results for each in result.baselines}
    present = set(map(scores, results))
    return [each for key, each in brought.items() if key not in present]


def _place(result: StoredResult, row: int) -> str | Path:
    return str(row) if result.folder.name.startswith(TEMPORARY) else result.folder


def _name(result: StoredResult) -> str:
    return f"{result.name}, stopped early" if result.stopped_early else result.name


def _identity(result: StoredResult) -> str:
    """What the seeds of one system share, whichever release or machine they were run on."""
    manifest, stored = result.manifest, read_layer(result.files.recipe).value
    origins = stored_origins(manifest, stored)
    recipe = with_new_defaults(stored, Scope([], origins))
    # Data and pretrained networks may have moved, and their hashes say what they held.
    networks = sorted(manifest.get("pretrained", {}).values())
    keys = (key for top in ("model", "tokenizer") for key in movable_keys(recipe.get(top, {}), top))
    moved = [key for key in keys if networks and key.endswith(".base")]
    # Seeds that had the same minutes are one system, but not with those that took every step.
    minutes = result.stopped_early and recipe["train"]["max_minutes"]
    ensemble = recipe.get("search", {}).pop("ensemble", None) or []
    partners = manifest.get("partners") or weights_of(map(Path, ensemble))
    # These keys matter only if the data has such text, and the manifest says whether it had.
    by_data = [f"train.{key}" for key in FIRST_TRAIN_SETTINGS]
    free = {"seed", "dataset", *MAY_CHANGE, *moved, *by_data}
    free |= {*free_keys(recipe, Scope([], origins))}
    # A system's own files are known by their hashes, wherever they are.
    files = {
        key: each for key, each in manifest.get("files", {}).items() if key.startswith("system")
    }
    facts = [
        manifest.get(key) for key in ("kind", "name", "split", "data", "trained_on", "plugins")
    ]
    in_place_of_built_ins = [
        (each.kind, name)
        for each in REGISTRIES
        for name in built_ins(each)
        if origins.get(each.kind, {}).get(name, BUILT_IN) != BUILT_IN
    ]
    tests = [scored.task.identity() for scored in result.evaluation.directions.values()]
    identity = [
        _switched_on(recipe, free | set(files)),
        files,
        [networks, minutes, partners, manifest.get("added", {})],
        in_place_of_built_ins,
        facts,
        tests,
        result.totals("test", "signature"),
    ]
    return json.dumps(identity, sort_keys=True)


def _switched_on(value: Any, free: set[str], key: str = "") -> Any:
    """Without the `free` keys, or what is `false`, as a new option is in a subclass that cannot be
    loaded here."""
    if not isinstance(value, dict | list):
        return value
    keys = {name: f"{key}.{name}".lstrip(".") for name, _ in entries(value)}
    return {
        name: _switched_on(inner, free, keys[name])
        for name, inner in entries(value)
        if inner is not False and keys[name] not in free
    }
