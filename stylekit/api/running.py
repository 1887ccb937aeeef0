"""Training a recipe, and rewriting with the run."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from stylekit.api.recipes import DATA_FILES, Data, RecipeLike, recipe_of, with_data
from stylekit.api.results import Result
from stylekit.contracts.system import Candidate, Style, System
from stylekit.data.values import sentences_in
from stylekit.errors import StylekitError
from stylekit.experiments.callbacks import OnLog
from stylekit.experiments.export.for_stylekit import write_for_stylekit
from stylekit.experiments.loading import LoadedRun
from stylekit.experiments.rewriting import warn_of_failures
from stylekit.experiments.run import run_experiment
from stylekit.recipe.keys import Overrides
from stylekit.recipe.recipe import Recipe
from stylekit.recipe.schema import Labelled
from stylekit.reporting.page import write_report
from stylekit.reporting.progress import progress_callback
from stylekit.runs.folder import RunFolder
from stylekit.runs.result import StoredResult

log = logging.getLogger(__name__)


class TrainedModel:
    """A finished run's system, of any kind, as `stylekit.load` returns it."""

    def __init__(
        self,
        folder: str | Path,
        *,
        trust_plugins: bool = False,
        device: str = "auto",
        overrides: Overrides = (),
    ) -> None:
        self._run = LoadedRun(folder, trust_plugins, device, overrides)
        self.styles: list[str] = self._run.styles  # those that it can write
        self.source_styles: list[str] = self._run.manifest["styles"]  # those of its corpus
        self.controls: dict[str, list[str]] = self._run.controls  # each one's known values

    @property
    def identity(self) -> str:
        """A hash that tells the run from any other, and that its exports share."""
        return self._run.identity

    @property
    def batch_invariant(self) -> bool:
        """Whether a line's rewrite is the same whichever lines come with it."""
        return self._run.system.batch_invariant

    def transfer(
        self,
        lines: Iterable[str],
        to: str | Style,
        *,
        beam: int | None = None,
        batch_size: int | None = None,
        strength: float | None = None,
        protocol: bool = False,
        engine: str | None = None,
        precision: str | None = None,
    ) -> list[str]:
        """Rewrite each line in the style `to`. The search is the recipe's, unless given.

        `strength` runs from 0, which keeps the input, through 0.5, as trained, to 1. With
        `protocol`, each line is first changed as the training text was: lower-cased, for example.
        A line that it cannot rewrite gives a `NoRewrite`, which is an empty string.
        """
        lines = sentences_in(lines, "lines")
        style = self._run.style(to, protocol)
        rewriter = self._run.rewriter(
            beam=beam, batch_size=batch_size, strength=strength, engine=engine, precision=precision
        )
        rewrites = rewriter.rewrite(self._run.by_protocol(lines) if protocol else lines, style)
        warn_of_failures(rewrites)
        return rewrites

    def candidates(self, texts: Iterable[str], to: str | Style) -> list[list[Candidate]]:
        """Return the rewrites that the run chooses among for each text, such as a beam's."""
        return self._run.rewriter().candidates(sentences_in(texts, "texts"), self._run.style(to))

    def check_candidates(self) -> None:
        """Raise `StylekitError`, with the reason, if `candidates` gives only one rewrite."""
        self._run.system.check_candidates()

    def trainable(self) -> System:
        """Return the system whose weights rewards can train. Only this copy in memory changes.

        It is trained without the run's rerankers, which this copy therefore loses.
        """
        run = self._run
        if run.config.rerank:
            log.warning("The rerankers of %s are left out. Add any to [rerank].", run.files.path)
            run.config = replace(run.config, rerank=Labelled())
        return run.system.trainable()

    def save(self, folder: str | Path) -> None:
        """Write the system as it now stands into a new folder, which `stylekit.load` reads."""
        if Path(folder).exists():
            raise StylekitError(f"{folder} exists already. Choose another folder.")
        write_for_stylekit(self._run, Path(folder), Style())


def run(
    recipe: RecipeLike,
    out: str | Path | None = None,
    *,
    overrides: Overrides = (),
    resume: bool = False,
    data: Data | None = None,
    on_log: OnLog | None = None,
) -> Result:
    """Train a recipe, and rewrite and score its test set.

    Args:
        recipe: A shipped recipe's name, a file, or a dict of what such a file holds.
        out: The run's folder. By default it is `runs/NAME`.
        overrides: Values by dotted key, as `--set` gives them: `{"train.max_steps": 100}`.
        resume: Whether to take up the run that `out` holds already.
        data: A list of sentences for each style, matching line by line, in place of the recipe's.
            None or NaN stands for a missing sentence. The run's folder keeps a copy.
        on_log: Is called as `on_log(step, values)` with the training log, as a tracker is.
    """
    read = recipe_of(recipe)
    folder = Path("runs", read.name) if out is None else Path(out)
    with _removing_unused_data(RunFolder(folder)):
        read = with_data(read, data, folder).overridden(overrides)
        return Result(run_recipe(read, folder, resume, on_log).folder)


@contextmanager
def _removing_unused_data(folder: RunFolder) -> Iterator[None]:
    """Take back the copy of `data` if the run is refused, since the folder may be another run's."""
    earlier = set(folder.path.glob(DATA_FILES))
    try:
        yield
    except Exception:
        stored_recipe = folder.recipe.read_bytes() if folder.recipe.exists() else b""
        for file in set(folder.path.glob(DATA_FILES)) - earlier:
            if file.name.encode() not in stored_recipe:
                file.unlink()
        raise


def run_recipe(
    recipe: Recipe, folder: Path, resume: bool, on_log: OnLog | None = None, processes: int = 1
) -> StoredResult:
    """Do one run with its progress on standard error, and write its report."""
    result = run_experiment(recipe, folder, resume, [progress_callback()], on_log, processes)
    if not result.files.report.exists():
        write_report(result)
    return result


def load(
    run: str | Path | Result,
    *,
    trust_plugins: bool = False,
    device: str = "auto",
    overrides: Overrides = (),
) -> TrainedModel:
    """Load a finished run's system, to rewrite with it.

    Args:
        run: The run's folder, or its result.
        trust_plugins: Without it, no code in the folder is run, and no address in it is used.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overrides: Changes to how it rewrites, as `transfer --set` gives them.
    """
    folder = run.folder if isinstance(run, Result) else run
    return TrainedModel(folder, trust_plugins=trust_plugins, device=device, overrides=overrides)
