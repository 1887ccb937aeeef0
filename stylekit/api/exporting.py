"""Exporting a finished run, as a folder to give to others."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from stylekit.api.results import Result
from stylekit.contracts.system import Style
from stylekit.data.files import read_json, write_json, write_whole
from stylekit.errors import StylekitError
from stylekit.evaluation.scoring import pooled
from stylekit.experiments.export import for_stylekit, for_transformers
from stylekit.experiments.export.private_text import files_with_sentences
from stylekit.experiments.loading import LoadedRun
from stylekit.recipe.keys import Overrides
from stylekit.reporting.card import card_for_stylekit, card_for_transformers
from stylekit.runs.result import StoredResult

UNFINISHED = ".export.partial"  # inside the folder, until everything has been written and checked
CARD = "README.md"
log = logging.getLogger(__name__)


def export(
    run: str | Path | Result,
    out: str | Path,
    to: str | Style | None = None,
    *,
    format: Literal["transformers", "stylekit"] | None = None,
    with_sentences: bool = False,
    trust_plugins: bool = False,
    overrides: Overrides = (),
) -> None:
    """Write what a run needs to rewrite, without its data or its outputs, and a model card.

    Args:
        run: The run's folder, or its result.
        out: A new or empty folder.
        to: The style to write. A model for transformers can write only one.
        format: What is to load the folder. By default it is transformers, if the system is one
            network that transformers can run, and otherwise stylekit.
        with_sentences: Allows the folder to hold sentences of the run's data, if rewriting needs
            them, as it does a chat model's examples.
        trust_plugins: Without it, no code in the run's folder is run, and no address in it is used.
        overrides: Changes to how it rewrites, as `transfer --set` gives them.
    """
    result = StoredResult(run.folder if isinstance(run, Result) else run)
    out = Path(out).expanduser()
    with _filling(out) as folder:
        loaded = LoadedRun(result.folder, trust_plugins, "cpu", overrides)
        wanted = Style(to or "") if not isinstance(to, Style) else to
        style = loaded.style(Style(wanted.name or loaded.styles[0], controls=wanted.controls))

        if format != "stylekit" and _write_network(loaded, style, folder, bool(format)):
            if not wanted.name and len(loaded.styles) > 1:
                styles = ", ".join(loaded.styles)
                raise StylekitError(f"Name the style to write with --to: {styles}.")
            sources = _test_sources(result, style, for_transformers.CHECKED)
            same = for_transformers.check_generate(loaded.system, style, folder, sources)
            card = card_for_transformers(result, style, same, len(sources))
            log.info(
                "Its `generate` gives the run's greedy output for %d of %d test sentences.",
                same,
                len(sources),
            )
        else:
            for_stylekit.write_for_stylekit(loaded, folder, replace(style, name=wanted.name))
            sources = _test_sources(result, style, for_stylekit.CHECKED)
            for_stylekit.check_loaded(loaded, style, folder, sources)
            card = card_for_stylekit(result, [style.name] if wanted.name else loaded.styles)

        private = [] if with_sentences else files_with_sentences(folder, result)
        if private:
            raise StylekitError(
                f"This system needs sentences of your data to rewrite, so they may be in "
                f"{', '.join(map(str, private))}. Nothing is exported. To share them, add "
                "--with-sentences."
            )
        write_whole(folder / CARD, card)
    log.info("Saved in %s, with a model card.", out)


def _write_network(loaded: LoadedRun, to: Style, folder: Path, required: bool) -> bool:
    """Write the system for plain transformers, or else say why it cannot be and return False."""
    try:
        loaded.system.export(folder, to)
    except StylekitError as error:
        part = loaded.config.sections().get("model") or loaded.config.system
        reason = f"Plain transformers cannot run the {part.registry.kind} {part.name!r}. {error}"
        if required or any(folder.iterdir()):  # if it began to write, something else went wrong
            raise StylekitError(reason) from error
        log.info("%s\nIt is exported for `stylekit transfer` and `stylekit.load`.", reason)
        return False
    return True


def _test_sources(result: StoredResult, to: Style, count: int) -> Sequence[str]:
    """Some test sentences to check an export with: those for its style, if there are any."""
    tasks = [scored.task for scored in result.evaluation.directions.values()]
    into_style = [task for task in tasks if task.direction.target == to.name]
    return pooled(into_style or tasks).thinned(count).sources


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """Yield a folder whose content moves into `out` once it is whole. A kill blocks no retry.

    It lies inside `out`, which may be a mounted disk or the working folder, and so cannot be
    replaced.
    """
    partial = out / UNFINISHED
    is_new = not out.exists()
    moving = partial / "moving.json"  # lists what an export that was then killed may have moved
    own = {UNFINISHED, *(read_json(moving) if moving.exists() else ())}
    if not is_new and any(entry.name not in own for entry in out.iterdir()):
        raise StylekitError(f"{out} is not empty. Choose another folder with --out.")
    content = partial / "content"
    shutil.rmtree(content, ignore_errors=True)
    content.mkdir(parents=True)
    try:
        yield content
    except BaseException:
        shutil.rmtree(content)
        if list(out.iterdir()) == [partial]:
            shutil.rmtree(partial)
            if is_new:
                out.rmdir()
        raise
    for stale in [entry for entry in out.iterdir() if entry.name in own - {UNFINISHED}]:
        if stale.is_dir():
            shutil.rmtree(stale)
        else:
            stale.unlink()
    write_json(moving, [entry.name for entry in content.iterdir()])
    for entry in list(content.iterdir()):
        entry.replace(out / entry.name)
    shutil.rmtree(partial)
