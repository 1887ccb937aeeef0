"""A trained model, loaded from its run folder."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stylekit.decoding.rewriter import Rewriter
from stylekit.errors import StylekitError, choices
from stylekit.features import Featurizer
from stylekit.hardware import choose_device, forked_random_state
from stylekit.recipe.layers import Overrides, read_layer
from stylekit.recipe.recipe import Recipe, recipe_from
from stylekit.recipe.settings import SearchSettings
from stylekit.runs.folder import RunFolder
from stylekit.runs.tensors import load_weights, read_tensors

# A tagger's model may be elsewhere on this machine. Anything else would not fit the weights.
CHANGEABLE = ("search", "seed", "plugins", "tagger.folder")


class TrainedModel:
    """What `stylekit.load` returns."""

    def __init__(
        self,
        folder: str | Path,
        *,
        trust_plugins: bool = False,
        device: str = "auto",
        overrides: Overrides = (),
    ) -> None:
        files = RunFolder(folder)
        manifest = files.read_manifest()
        if manifest["kind"] != "run":
            raise StylekitError(
                f"{files.path} holds scores from `{manifest['kind']}`, and no model."
            )
        if not files.weights.exists():
            raise StylekitError(f"The run in {files.path} is not finished. Use run --resume.")
        self._recipe = stored_recipe(files, trust_plugins).overridden(overrides, only=CHANGEABLE)
        with plugins_needed(files, trust_plugins):
            parts = self._recipe.tokenizer, self._recipe.tagger, self._recipe.model

        features = Featurizer(parts[0], parts[1])
        features.load(files.vocabularies)
        with forked_random_state():
            model = parts[2](features.counts(len(manifest["styles"])))
        load_weights(model, read_tensors(files.weights)[0], files.weights)
        where = choose_device(device)
        self._rewriter = Rewriter(
            model.to(where),
            features,
            manifest["styles"],
            manifest["usual_length"],
            where,
            self._recipe.seed,
        )
        targets = {target for _, target in manifest["directions"]}
        self.styles: list[str] = [style for style in manifest["styles"] if style in targets]

    def transfer(
        self,
        lines: Iterable[str],
        to: str,
        *,
        beam: int | None = None,
        batch_size: int | None = None,
    ) -> list[str]:
        """Rewrites each line in the style `to`. The search is the recipe's, unless given."""
        if isinstance(lines, str):
            raise StylekitError("transfer takes a list of sentences. Put the one in [brackets].")
        return self._rewriter.rewrite(list(lines), to, self._search(to, beam, batch_size))

    def _search(self, to: str, beam: int | None, batch_size: int | None) -> SearchSettings:
        if to not in self.styles:
            raise StylekitError(f"This model does not write {to!r}. {choices(to, self.styles)}")
        given: dict[str, int] = {}
        if beam is not None:
            given |= {"search.beam": beam, "search.sample": False}
        if batch_size is not None:
            given["search.batch_size"] = batch_size
        return self._recipe.overridden(given).search


@contextmanager
def plugins_needed(folder: RunFolder, trusted: bool) -> Iterator[None]:
    """Explains a plugin that is missing because the folder's own copies were not trusted."""
    try:
        yield
    except StylekitError as error:
        if trusted or not (copies := folder.read_manifest()["plugins"]):
            raise
        raise StylekitError(
            f"{error}\n{folder.path} has its own copies of local plugins: {', '.join(copies)}. "
            "They are code. If you trust them, add --trust-plugins (trust_plugins=True in Python)."
        ) from error


def stored_recipe(folder: RunFolder, trust_plugins: bool) -> Recipe:
    """The run's own recipe. Its copies of local plugin files are run only if trusted."""
    manifest = folder.read_manifest()
    layer = read_layer(folder.recipe)
    layer.value["plugins"] = list(manifest["plugins"]) if trust_plugins else []
    for copy in layer.value["plugins"]:
        digest = hashlib.sha256((folder.path / copy).read_bytes()).hexdigest()
        if digest != manifest["plugins"][copy]:
            raise StylekitError(f"{folder.path / copy} has changed since the run was trained.")
    return recipe_from(manifest["name"], [layer])
