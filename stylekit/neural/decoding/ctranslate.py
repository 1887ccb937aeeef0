"""Search by the CTranslate2 inference engine, for a model that `export` can write.

The model is exported and converted once for each style, and kept in the cache. The engine takes and
returns token ids, so text is handled exactly as in stylekit's own search.
"""

import logging
import sys
import tempfile
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import filelock
import torch

from stylekit.contracts.model import Model
from stylekit.data.files import cache_folder, key_digest, read_json, whole_folder, write_json
from stylekit.data.sentences import Sentences
from stylekit.data.vocabulary import END, PAD, RESERVED, UNKNOWN
from stylekit.errors import BadKey, StylekitError
from stylekit.hub.loading import digest
from stylekit.neural.decoding.search import Hypothesis, length_limits
from stylekit.onednn import smoothing
from stylekit.recipe.settings import SearchSettings

VERSION = 2  # the version of the conversion, which is part of the cache key
TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}  # CTranslate2's name of each
log = logging.getLogger(__name__)


class CTranslateEngine:
    """Decodes with a CTranslate2 conversion of a model.

    Args:
        model: A model that can be exported to transformers.
        precision: "fp32", "bf16" or "int8".
        device: The device to decode on.
        shortlist: The ids that a rewrite may use besides its source's, or None if they are not
            known.
    """

    def __init__(
        self, model: Model, precision: str, device: torch.device, shortlist: Sequence[int] | None
    ) -> None:
        check_exportable(model)
        check_type(precision, device)
        self.model = model
        self.type = TYPES[precision]
        self.device = device
        self.pieces: list[int] = model.exported_ids().tolist()
        self.shortlist = shortlist
        self.styles: dict[int, _Converted] = {}

    def search(
        self,
        source: Sentences,
        style: int,
        settings: SearchSettings,
        seeds: Sequence[Sequence[int]],
        count: int,
    ) -> list[list[Hypothesis]]:
        """Rewrite a batch into one style, and return up to `count` hypotheses a sentence.

        They come best first. This engine does not sample, so it ignores `seeds`.
        """
        if style not in self.styles:
            self.styles[style] = _Converted(
                self._folder(style), self.pieces, self.type, self.device
            )
        network = self.styles[style]
        limits = length_limits(source, settings).tolist()
        start = network.start
        use_shortlist = settings.shortlist and self.shortlist is not None
        sources = [network.to_names(ids) for ids in source.ids.tolist()]
        length = max(map(len, sources))
        if length > network.longest:
            raise StylekitError(
                f"The model reads at most {network.longest} pieces, and a text has {length}."
            )
        results = network.translator.translate_batch(
            sources,
            target_prefix=[start] * len(limits) if start else None,
            beam_size=settings.beam,
            num_hypotheses=count,
            return_scores=count > 1,
            length_penalty=settings.length_penalty,
            max_input_length=0,  # otherwise it would silently truncate a long source
            min_decoding_length=len(start) + 1,
            max_decoding_length=min(len(start) + max(limits), network.longest),
            # With a vocabulary map, the output layer has only the shortlist's and sources' rows.
            use_vmap=use_shortlist,
            suppress_sequences=None if use_shortlist else network.unwritable,
        )

        def hypothesis(names: list[str], score: float, limit: int) -> Hypothesis:
            ids = [network.ids[name] for name in names[len(start) :]]
            # CTranslate2 counts the start in a rewrite's length, and our own search does not.
            score *= ((len(names) + 1) / (len(ids) + 1)) ** settings.length_penalty
            return Hypothesis(ids[:limit], score)

        ranked = []
        for result, limit in zip(results, limits, strict=True):
            scored = zip(result.hypotheses, result.scores or [0.0], strict=True)
            hypotheses = (hypothesis(names, score, limit) for names, score in scored)
            ranked.append(sorted(hypotheses, key=lambda candidate: -candidate.score))
        return ranked

    @cached_property
    def _weights_hash(self) -> str:
        return digest(self.model.state_dict().values())

    def _folder(self, style: int) -> Path:
        """Return the cache's folder for one style's network, converting the model if necessary."""
        import ctranslate2

        key = [
            VERSION,
            ctranslate2.__version__,
            self._weights_hash,
            style,
            self.type,
            self.shortlist,
        ]
        folder = cache_folder("ctranslate2") / key_digest(key)
        try:
            with filelock.FileLock(cache_folder("locks") / folder.name):
                if not folder.exists():
                    log.info("Converting the model for CTranslate2. It is kept in the cache.")
                    with whole_folder(folder) as partial:
                        self._convert(style, partial)
        except OSError as error:
            advice = "Set STYLEKIT_CACHE to a writable folder."
            raise StylekitError(f"The converted model cannot be kept. {advice} {error}") from error
        return folder

    def _convert(self, style: int, folder: Path) -> None:
        with tempfile.TemporaryDirectory() as exported:
            self.model.export(Path(exported), style, "")
            convert(Path(exported), folder, self.type)
            config = read_json(Path(exported, "config.json"))
            generation = read_json(Path(exported, "generation_config.json"))
        write_json(folder / "generation.json", config | generation)
        if self.shortlist is not None:
            # Each line of the vocabulary map has a source piece and the output pieces that it
            # allows. The first line has no source piece, so its pieces are always allowed.
            names = read_json(folder / "shared_vocabulary.json")
            always = " ".join(names[self.pieces[word]] for word in [END, *self.shortlist])
            copies = (f"{names[piece]}\t{names[piece]}" for piece in self.pieces[RESERVED:])
            unknown = names[self.pieces[UNKNOWN]]
            lines = [f"\t{always}", f"{unknown}\t{unknown}", *copies]
            (folder / "vmap.txt").write_text("\n".join(lines) + "\n", "utf-8", newline="")


class _Converted:
    """One style's converted network. CTranslate2 identifies pieces by name, and not by id."""

    def __init__(self, folder: Path, pieces: list[int], type: str, device: torch.device) -> None:
        import ctranslate2

        self.translator = ctranslate2.Translator(
            str(folder),
            device.type,
            device_index=device.index or 0,
            compute_type=type,
            intra_threads=torch.get_num_threads(),
        )
        names = read_json(folder / "shared_vocabulary.json")
        generation = read_json(folder / "generation.json")
        self.names = [names[piece] for piece in pieces]
        self.ids = dict.fromkeys(names, PAD) | {name: i for i, name in enumerate(self.names)}
        self.unwritable = [[names[piece]] for (piece,) in generation.get("bad_words_ids") or ()]
        self.longest = generation.get("max_position_embeddings", sys.maxsize)
        first = generation.get("forced_bos_token_id")  # BART starts every text with one
        self.start = [] if first is None else [names[first]]

    def to_names(self, ids: list[int]) -> list[str]:
        """Convert a padded source's ids to the names of the pieces that the network reads."""
        known = (word if word < len(self.names) else UNKNOWN for word in ids if word != PAD)
        return [*self.start, *(self.names[word] for word in known)]


def convert(exported: Path, folder: Path, type: str, smooth: bool = True) -> None:
    """Convert an exported model with CTranslate2's own converter.

    Args:
        exported: A folder that `export` wrote.
        folder: Where to write the converted model.
        type: CTranslate2's name for the precision, such as "int8".
        smooth: Whether to rescale T5's output layer so that it loses less in int8.
    """
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):
        def load_model(self, *arguments: Any, **options: Any) -> Any:
            network = super().load_model(*arguments, **options)
            # The converter reads this key of BART's configuration, which transformers has dropped.
            network.config.normalize_before = getattr(
                network.config, "normalize_before", hasattr(network.get_encoder(), "layer_norm")
            )
            if smooth and network.config.model_type in ("t5", "mt5"):
                # A few of the inputs of T5's output layer are a hundred times the others.
                head = network.lm_head
                norm = network.decoder.final_layer_norm
                factors = smoothing(head.weight, norm.weight)
                head.weight = torch.nn.Parameter(head.weight / factors)  # no longer the embeddings
                norm.weight *= factors
            return network

        def load_tokenizer(self, *arguments: Any, **options: Any) -> Any:
            tokenizer = super().load_tokenizer(*arguments, **options)
            # The converter requires a start token.
            tokenizer.bos_token = tokenizer.bos_token or tokenizer.eos_token
            return tokenizer

    try:
        Converter(str(exported)).convert(str(folder), quantization=type, force=True)
    except ValueError as error:
        reason = str(error).partition(" (supported")[0]
        raise BadKey("search.engine", f"CTranslate2 cannot run this model: {reason}") from error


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


def check_convertible(model: Model) -> None:
    """Try a conversion, since only the converter knows which architectures it supports."""
    with tempfile.TemporaryDirectory() as folder:
        model.export(Path(folder, "exported"), 0, "")
        convert(Path(folder, "exported"), Path(folder, "converted"), "float32")


def check_type(precision: str, device: torch.device) -> None:
    """Raise `BadKey` unless CTranslate2 supports this precision on this device."""
    import ctranslate2

    supported = ctranslate2.get_supported_compute_types(device.type, device.index or 0)
    if TYPES[precision] not in supported:
        others = " or ".join(repr(name) for name, type in TYPES.items() if type in supported)
        message = f"CTranslate2 has no {precision} on this {device.type}. Use {others}."
        raise BadKey("search.precision", message)
