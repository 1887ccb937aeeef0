"""The engine `ctranslate2`, which converts a model once for each style and keeps it in the cache.

It takes and returns token ids, so text is handled exactly as in stylekit's own search.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec

import filelock
import torch

from stylekit.contracts.model import Model
from stylekit.data.files import cache_folder, key_digest, whole_folder
from stylekit.data.sentences import Sentences
from stylekit.errors import BadKey, StylekitError
from stylekit.hub.loading import digest
from stylekit.neural.decoding.ctranslate.conversion import VERSION, convert_and_check
from stylekit.neural.decoding.ctranslate.network import SHORTLIST, Converted, errors_explained
from stylekit.neural.decoding.search import Hypothesis, length_limits
from stylekit.recipe.settings import SearchSettings

TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}  # CTranslate2's name of each
log = logging.getLogger(__name__)


class CTranslateEngine:
    """Decodes with a CTranslate2 conversion of a model.

    Args:
        model: A model that can be exported to transformers.
        precision: "fp32", "bf16" or "int8".
        device: The device to decode on.
    """

    def __init__(self, model: Model, precision: str, device: torch.device) -> None:
        check_exportable(model)
        check_type(precision, device)
        self.model = model
        self.type = TYPES[precision]
        self.device = device
        self.styles: dict[int, Converted] = {}

    def search(
        self,
        source: Sentences,
        style: int,
        settings: SearchSettings,
        seeds: Sequence[Sequence[int]],
        count: int,
    ) -> list[list[Hypothesis]]:
        """Rewrite a batch into one style, and return up to `count` hypotheses a sentence.

        They come best first, and do not depend on the other sentences in the batch. This engine
        does not sample, so it ignores `seeds`.
        """
        if style not in self.styles:
            self.styles[style] = self._load(style)
        network = self.styles[style]
        sources = source.ids.tolist()
        limits = length_limits(source, settings).tolist()

        # Not with a beam, whose scores would depend on the pieces that the batch adds to the list.
        is_int8_on_cpu = self.type == "int8" and self.device.type == "cpu"
        if settings.shortlist and settings.beam == 1 and is_int8_on_cpu:
            rewrites = network.shortlisted(sources, max(limits))
            return [[Hypothesis(ids[:limit])] for ids, limit in zip(rewrites, limits, strict=True)]

        # CTranslate2 has one length limit for a whole batch, and a beam's winner can depend on it.
        # So sentences are searched together only if their own limits round up to the same number.
        rows_by_limit = defaultdict(list)
        for row, limit in enumerate(limits):
            rows_by_limit[2 ** limit.bit_length()].append(row)

        ranked: list[list[Hypothesis]] = [[] for _ in sources]
        for rounded_limit, rows in rows_by_limit.items():
            beams = network.search([sources[row] for row in rows], rounded_limit, settings, count)
            for row, beam in zip(rows, beams, strict=True):
                ranked[row] = [Hypothesis(ids[: limits[row]], score) for ids, score in beam]
        return ranked

    @cached_property
    def _weights_hash(self) -> str:
        return digest(self.model.state_dict().values())

    def _load(self, style: int) -> Converted:
        """Load one style's network from the cache, converting it if it is missing or damaged."""
        import ctranslate2

        key = [VERSION, SHORTLIST, ctranslate2.__version__, self._weights_hash, style]
        folder = cache_folder("ctranslate2") / key_digest(key)
        try:
            with filelock.FileLock(cache_folder("locks") / folder.name):
                with suppress(Exception):  # each of its files fails in a way of its own
                    return Converted(folder, self.model, self.type, self.device)
                log.info("Converting the model for CTranslate2. It is kept in the cache.")
                with whole_folder(folder) as partial:
                    convert_and_check(self.model, style, partial)
                return Converted(folder, self.model, self.type, self.device)
        except OSError as error:
            advice = "Set STYLEKIT_CACHE to a writable folder."
            raise StylekitError(f"The converted model cannot be kept. {advice} {error}") from error


def check_exportable(model: Model) -> None:
    """Raise `BadKey` unless the model can be exported and CTranslate2 is installed."""
    try:
        model.exported_ids()
    except StylekitError as error:
        message = f"CTranslate2 runs only what `stylekit export` can write. {error}"
        raise BadKey("search.engine", message) from error
    if not find_spec("ctranslate2"):
        message = "This engine needs the extra [ctranslate2]. In stylekit's clone, run: "
        raise BadKey("search.engine", f"{message}pip install '.[ctranslate2]'")


def check_type(precision: str, device: torch.device) -> None:
    """Raise `BadKey` unless CTranslate2 supports this precision on this device."""
    import ctranslate2

    with errors_explained(device):
        supported = ctranslate2.get_supported_compute_types(device.type, device.index or 0)
    if TYPES[precision] not in supported:
        others = " or ".join(repr(name) for name, type in TYPES.items() if type in supported)
        message = f"CTranslate2 has no {precision} on this {device.type}. Use {others}."
        raise BadKey("search.precision", message)
