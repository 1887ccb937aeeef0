"""A finished run, as a part of another system."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import stylekit

COPY = "run"  # the folder, among the saved files, of a run that was trained further


class FinishedRun(stylekit.System):
    """Rewrites with a finished run, as a teacher or as a stage that learnt from other data.

    The run is never changed. If `preference` trains it further, the new run saves a whole copy.

    Options:
        folder: The run's, or its export for stylekit. It stays where it is.
        to: The style to ask it for, whichever is wanted: a paraphraser's, for example.
        trust: Runs its plugin files, and uses the addresses in it, as --trust-plugins does.
    """

    guarded_options = ("trust",)

    def __init__(
        self, context: stylekit.Context, *, folder: Path, to: str | None = None, trust: bool = False
    ) -> None:
        self.device = context.device
        self.trusted = context.trusted or trust
        self.folder = folder
        self.to = to
        self.is_changed = False  # whether the weights in memory may differ from the run's

    @cached_property
    def model(self) -> stylekit.TrainedModel:
        """The run's system, which is loaded when it is first needed."""
        return self._loaded(self.folder)

    @property
    def batch_invariant(self) -> bool:  # type: ignore[override]
        return self.model.batch_invariant

    def rewrite(self, texts: Sequence[str], to: stylekit.Style) -> list[str]:
        return self.model.transfer(texts, self._style(to))

    def candidates(
        self, texts: Sequence[str], to: stylekit.Style
    ) -> list[list[stylekit.Candidate]]:
        return self.model.candidates(texts, self._style(to))

    def check_candidates(self) -> None:
        self.model.check_candidates()

    def trainable(self) -> stylekit.System:
        if self.to:
            raise stylekit.StylekitError("With `to`, it does not write the style that is rewarded.")
        self.is_changed = True
        return self.model.trainable()

    def save(self, folder: Path) -> None:
        if self.is_changed:
            self.model.save(folder / COPY)
        else:
            stylekit.write_json(folder / "run.json", self.model.identity)

    def load(self, folder: Path) -> None:
        if (folder / COPY).exists():
            self.model = self._loaded(folder / COPY)
            self.is_changed = True
        elif stylekit.read_json(folder / "run.json") != self.model.identity:
            raise stylekit.StylekitError(
                f"{self.folder} is not the run that this one was made with."
            )

    def _loaded(self, folder: Path) -> stylekit.TrainedModel:
        try:
            return stylekit.load(folder, trust_plugins=self.trusted, device=self.device)
        except stylekit.UntrustedRun as error:
            raise stylekit.UntrustedRun(f"{error}\nIn a recipe, give it trust = true.") from error

    def _style(self, to: stylekit.Style) -> stylekit.Style:
        """The style to ask the run for, without any control or source that it does not know."""
        controls = {name: to.controls[name] for name in to.controls if name in self.model.controls}
        source = to.source if to.source in self.model.source_styles else ""
        return replace(stylekit.Style(self.to) if self.to else to, controls=controls, source=source)
