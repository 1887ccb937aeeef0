"""From result folders to the systems of a comparison: runs that differ only by seed are one."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylekit.errors import StylekitError
from stylekit.evaluation.comparison import COPY, ScoredSystem
from stylekit.experiments.subsets import on_the_same_sentences
from stylekit.registry import BUILT_IN, REGISTRIES, built_ins
from stylekit.runs.folder import TEMPORARY, RunFolder
from stylekit.runs.identity import Identity
from stylekit.runs.result import StoredResult

log = logging.getLogger(__name__)


def find_results(path: Path) -> list[StoredResult]:
    """Return the result in a folder, or else all those below it."""
    if not path.is_dir():
        raise StylekitError(
            f"{path} is not a folder. `stylekit score --out` makes one from a file."
        )
    manifest = RunFolder(path).manifest
    if manifest.exists():
        return [_checked(path)]
    found: list[StoredResult] = []
    for file in sorted(path.rglob(manifest.name), key=lambda file: file.parent.parts):
        if any(file.is_relative_to(result.files.baselines) for result in found):
            continue  # it comes with its run
        try:
            found.append(_checked(file.parent))
        except StylekitError as error:  # a run that diverged must not hide the others
            log.warning("Left out: %s", error)
    if not found:
        raise StylekitError(f"{path} holds nothing finished by run, score or evaluate.")
    return found


def _checked(folder: Path) -> StoredResult:
    result = StoredResult(folder)
    result.check_unedited()
    return result


def read_systems(
    paths: Sequence[Path], baseline: Path | None
) -> tuple[list[ScoredSystem], ScoredSystem | None]:
    """Return the systems in some result folders, and the one among them that is the baseline."""
    chosen = find_results(baseline) if baseline else []
    every = [result for path in paths for result in find_results(path)] + chosen
    results = list({result.folder.resolve(): result for result in every}.values())
    results += _baselines(results)
    evaluations = dict(zip(results, on_the_same_sentences(results), strict=True))
    groups = _seeds_together(results)

    plain = []
    for runs in groups:
        runs.sort(key=lambda run: run.manifest["seed"])
        folders = [run.folder.resolve() for run in runs]
        seeds = [run.manifest["seed"] for run in runs]
        own = [evaluations[run] for run in runs]
        plain.append(ScoredSystem(_name(runs[0]), own, folders, seeds))
    systems = [
        replace(system, name=f"{system.name} ({_place(runs[0], row)})")
        if is_ambiguous(system, plain)
        else system
        for row, (system, runs) in enumerate(zip(plain, groups, strict=True), 1)
    ]
    chosen_folders = {run.folder.resolve() for run in chosen}
    baselines = [system for system in systems if chosen_folders.intersection(system.folders)]
    if baselines[1:]:
        raise StylekitError(
            f"The baseline must be one system, and {baseline} holds {len(baselines)}."
        )
    return systems, baselines[0] if baselines else None


def is_ambiguous(system: ScoredSystem, systems: Sequence[ScoredSystem]) -> bool:
    """Return whether a table would have another row of this system's name."""
    namesakes = [other for other in systems if other is not system and other.name == system.name]
    return system.name == COPY or any(other.test_sets & system.test_sets for other in namesakes)


def _baselines(results: Sequence[StoredResult]) -> list[StoredResult]:
    """The runs' own `baselines`. Runs on the same data bring the same one, which is shown once."""

    def scores(result: StoredResult) -> str:
        return json.dumps([result.metrics.get("texts"), result.metrics["test"]])

    brought = {scores(other): other for result in results for other in result.baselines}
    present = set(map(scores, results))
    return [other for key, other in brought.items() if key not in present]


def _place(result: StoredResult, row: int) -> str | Path:
    return str(row) if result.folder.name.startswith(TEMPORARY) else result.folder


def _name(result: StoredResult) -> str:
    return f"{result.name}, stopped early" if result.stopped_early else result.name


def _seeds_together(results: Sequence[StoredResult]) -> list[list[StoredResult]]:
    """The results of each system. The same seed again is no further evidence, and stands apart."""
    identities = {result: Identity(result.config, result.manifest) for result in results}
    conditions = {result: _conditions(result) for result in results}

    def are_one_system(first: StoredResult, second: StoredResult) -> bool:
        ours, theirs = identities[first], identities[second]
        if conditions[first] != conditions[second] or ours.changed_contents(theirs):
            return False
        if ours.changed_settings(theirs, ignoring=("seed", "dataset")):
            return False
        facts, others = first.manifest["provenance"], second.manifest["provenance"]
        if any(facts[key] != others[key] for key in facts.keys() & others.keys()):
            return False
        # The data's hashes, and a pretrained network's, say what they held wherever they were.
        revisions = [sorted(result.manifest["pretrained"].values()) for result in (first, second)]
        has_hashes = all(revisions)
        if has_hashes and revisions[0] != revisions[1]:
            return False
        return all(
            key.startswith("dataset.") or (has_hashes and key.endswith(".base"))
            for key in ours.unverified_moves(theirs)
        )

    groups: list[list[StoredResult]] = []
    for result in results:
        for group in groups:
            is_new_seed = all(run.manifest["seed"] != result.manifest["seed"] for run in group)
            if is_new_seed and all(are_one_system(run, result) for run in group):
                group.append(result)
                break
        else:
            groups.append([result])
    return groups


def _conditions(result: StoredResult) -> list[Any]:
    """What the seeds of one system share, beside its identity: how they were run and tested."""
    manifest = result.manifest
    in_place_of_built_ins = [
        (registry.kind, name)
        for registry in REGISTRIES
        for name in built_ins(registry)
        if manifest["origins"].get(registry.kind, {}).get(name, BUILT_IN) != BUILT_IN
    ]
    return [
        [manifest.get(key) for key in ("kind", "name", "split", "data", "trained_on")],
        in_place_of_built_ins,
        # Seeds that had the same minutes are one system, but not with those that took every step.
        result.stopped_early and result.config.get("train.max_minutes"),
        [scored.task.identity() for scored in result.evaluation.directions.values()],
        result.totals("test", "signature"),
    ]
