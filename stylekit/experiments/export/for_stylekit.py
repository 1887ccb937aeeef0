"""Any system as a folder that stylekit loads: a run folder with only what rewriting needs."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from stylekit.contracts.system import Style
from stylekit.data.files import write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.experiments.guards import keys_of, systems_in_use
from stylekit.experiments.loading import LoadedRun
from stylekit.recipe.flatten import settings_of
from stylekit.recipe.keys import NEURAL, is_within, table_value
from stylekit.recipe.schema import WeightedMetrics, options_of
from stylekit.registry import BUILT_IN, Part
from stylekit.runs import migrate
from stylekit.runs.folder import RunFolder
from stylekit.runs.record import origins_of, package_versions, plugin_copies

CHECKED = 8  # test sentences, which may each take a chat model seconds
SECTIONS = ("seed", "system", "tokenizer", "tagger", "model", "search", "rerank")
# What transformers' trainer leaves beside a model. It has local paths, and is not needed.
LEFTOVERS = shutil.ignore_patterns(".*", "checkpoint-*", "runs", "training_args.bin", "README.md")
log = logging.getLogger(__name__)


def write_for_stylekit(loaded: LoadedRun, path: Path, to: Style) -> None:
    """Write a run's system, its recipe and the files that it reads, into the folder `path`.

    Args:
        loaded: The run.
        path: An empty folder, or one that is yet to be made.
        to: The only style to offer, if it has a name. Its controls become the default.
    """
    folder = RunFolder(path)
    config = loaded.config
    unused = [
        inner
        for key, system in systems_in_use(config)
        for inner in keys_of(key, _fit_options(system))
    ]
    parts = [part for key, part in config.parts() if not is_within(key, unused)]

    # A file that only training read keeps its name, which is then just a label.
    places: dict[Path, Path] = {}
    for setting in settings_of(config):
        for key, source in setting.paths():
            if is_within(key, SECTIONS) and not is_within(key, unused) and source not in places:
                places[source] = Path("files", str(len(places) + 1), source.name)
                _copy(source, path / places[source], loaded)
    table = config.to_table(*SECTIONS, place=lambda file: places.get(file, Path(file.name)))
    _remove_training_parts(table, loaded)

    modules = {part.plugin.__module__ for part in parts}
    plugins = {copy: file for copy, file in plugin_copies(config).items() if file.module in modules}
    for copy, file in plugins.items():
        write_whole(path / copy, file.code)
    write_whole(folder.recipe, tomli_w.dumps(table | {"plugins": list(plugins)}))

    manifest = _manifest(loaded, parts, to)
    manifest["plugins"] = {copy: file.sha256 for copy, file in plugins.items()}
    write_json(folder.manifest, manifest)
    folder.save_system(loaded.system, {"steps": 0, "planned_steps": 0})
    if loaded.files.guides.exists():
        shutil.copyfile(loaded.files.guides, folder.guides)
    if config.rerank:
        _write_rerankers(loaded, folder)


def check_loaded(loaded: LoadedRun, to: Style, path: Path, sources: Sequence[str]) -> None:
    """Refuse an export that does not rewrite the sources as its run does."""
    # Its plugins and addresses are only those that the run itself was trusted with.
    exported = LoadedRun(path, trusted=True, device=str(loaded.device))
    ours, theirs = (run.rewriter().rewrite(sources, to) for run in (loaded, exported))
    for own, other in zip(ours, theirs, strict=True):
        if own != other:
            raise StylekitError(
                "Nothing is exported, since it would rewrite differently from the run:\n"
                f"  run: {own:.300}\n  export: {other:.300}\n"
                "A system's `save` must write all that its `load` reads."
            )


def _fit_options(system: Part[Any]) -> Sequence[str]:
    """The options that only training read. A network needs its others to be built again."""
    return ("losses", "train") if system.name == NEURAL else system.plugin.fit_options


def _remove_training_parts(table: dict[str, Any], loaded: LoadedRun) -> None:
    """Take the teachers, filters, rewards and losses out of a recipe, so that no one needs them."""
    for key, part in systems_in_use(loaded.config):
        own = table_value(table, key) if key else table
        plugin: type = part.plugin
        options = options_of(plugin)
        for name in options.keys() & _fit_options(part):
            if options[name].annotation is WeightedMetrics:
                own[name] = {}
            elif part.name == NEURAL or (options[name].registry and not options[name].required):
                own.pop(name, None)


def _copy(source: Path, target: Path, loaded: LoadedRun) -> None:
    """Copy a file or a folder that the system reads. Another run is itself exported."""
    target.parent.mkdir(parents=True)
    if source.is_file():
        shutil.copyfile(source, target)
    elif RunFolder(source).manifest.exists() and RunFolder(source).recipe.exists():
        trusted = loaded.trusted or any(
            part.options.get("trust") and source in part.options.values()
            for _, part in systems_in_use(loaded.config)
        )
        write_for_stylekit(LoadedRun(source, trusted, str(loaded.device)), target, Style())
    elif source.is_dir():
        log.info("Copying %s, which the system reads.", source)
        shutil.copytree(source, target, ignore=LEFTOVERS)


def _manifest(loaded: LoadedRun, parts: Sequence[Part[Any]], to: Style) -> dict[str, Any]:
    run = loaded.manifest
    directions = [direction for direction in loaded.directions if to.name in ("", direction.target)]
    controls = {  # a control's first value is its default
        name: list(dict.fromkeys([*to.controls.get(name, ()), *known]))
        for name, known in run["controls"].items()
    }
    origins = {
        kind: {name: at if at == BUILT_IN else Path(at).name for name, at in names.items()}
        for kind, names in origins_of(parts).items()
    }
    pretrained = {
        Path(name).name if Path(name).is_absolute() else name: revision
        for name, revision in run["pretrained"].items()
    }
    return {
        "format": migrate.FORMAT,
        "kind": "export",
        "identity": loaded.identity,
        **{key: run[key] for key in ("name", "seed", "styles", "data")},
        "directions": directions,
        "controls": controls,
        "origins": origins,
        "pretrained": pretrained,
        "inputs": {},
        "provenance": {},
        "saved_in": "." if loaded.system.saves_at_top else "system",
        "work_in": "work",
        "versions": package_versions(),
    }


def _write_rerankers(loaded: LoadedRun, folder: RunFolder) -> None:
    """Store the text that the rerankers learn from, unless they can do without it."""
    with suppress(StylekitError):
        loaded.load_reranker(None)
        return
    if not loaded.files.rerankers.exists():
        raise StylekitError("Only the rerankers that a run was trained with can be exported.")
    shutil.copyfile(loaded.files.rerankers, folder.rerankers)
