"""Search by CTranslate2, for a model that `export` can write.

Each style is exported and converted once, and kept in the cache. It is given ids and gives ids, so
the handling of text is that of our own search.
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
from stylekit.packed import smoothing
from stylekit.recipe.settings import SearchSettings

VERSION = 2  # of the conversion, for the cache
TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}
log = logging.getLogger(__name__)


class CTranslateEngine:
    """`shortlist` has the words that a rewrite may add to its source's, if those are known."""

    def __init__(
        self, model: Model, precision: str, device: torch.device, shortlist: Sequence[int] | None
    ) -> None:
        check_exportable(model)
        check_type(precision, device)
        self.model, self.type, self.device = model, TYPES[precision], device
        self.pieces: list[int] = model.exported_ids().tolist()
        self.shortlist, self.styles = shortlist, dict[int, _Converted]()

    def search(
        self,
        source: Sentences,
        style: int,
        settings: SearchSettings,
        seeds: Sequence[Sequence[int]],
        count: int,
    ) -> list[list[Hypothesis]]:
        if style not in self.styles:
            self.styles[style] = _Converted(
                self._folder(style), self.pieces, self.type, self.device
            )
        network, limits = self.styles[style], length_limits(source, settings).tolist()
        start, listed = network.start, settings.shortlist and self.shortlist is not None
        sources = [network.spelt(ids) for ids in source.ids.tolist()]
        if (length := max(map(len, sources))) > network.longest:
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
            max_input_length=0,  # it would cut a long one without a word
            min_decoding_length=len(start) + 1,
            max_decoding_length=min(len(start) + max(limits), network.longest),
            use_vmap=listed,  # the output layer has only the shortlist's and the sources' rows
            suppress_sequences=None if listed else network.unwritable,
        )

        def hypothesis(names: list[str], score: float, limit: int) -> Hypothesis:
            ids = [network.ours[name] for name in names[len(start) :]]
            # It counts the start in a rewrite's length, and our own search does not.
            score *= ((len(names) + 1) / (len(ids) + 1)) ** settings.length_penalty
            return Hypothesis(ids[:limit], score)

        found = []
        for result, limit in zip(results, limits, strict=True):
            scored = zip(result.hypotheses, result.scores or [0.0], strict=True)
            best = (hypothesis(names, score, limit) for names, score in scored)
            found.append(sorted(best, key=lambda each: -each.score))
        return found

    @cached_property
    def _weights(self) -> str:
        return digest(self.model.state_dict().values())

    def _folder(self, style: int) -> Path:
        import ctranslate2

        key = [VERSION, ctranslate2.__version__, self._weights, style, self.type, self.shortlist]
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
            files = (Path(exported, name) for name in ("config.json", "generation_config.json"))
            config, generation = map(read_json, files)
        write_json(folder / "generation.json", config | generation)
        if self.shortlist is not None:
            # A line gives a source's piece, and those that it allows. The first needs none.
            names = read_json(folder / "shared_vocabulary.json")
            always = " ".join(names[self.pieces[word]] for word in [END, *self.shortlist])
            copies = (f"{names[piece]}\t{names[piece]}" for piece in self.pieces[RESERVED:])
            unknown = names[self.pieces[UNKNOWN]]
            lines = [f"\t{always}", f"{unknown}\t{unknown}", *copies]
            (folder / "vmap.txt").write_text("\n".join(lines) + "\n", "utf-8", newline="")


class _Converted:
    """One style's network. CTranslate2 knows its pieces by their names."""

    def __init__(self, folder: Path, pieces: list[int], type: str, device: torch.device) -> None:
        import ctranslate2

        self.translator = ctranslate2.Translator(
            str(folder),
            device.type,
            device_index=device.index or 0,
            compute_type=type,
            intra_threads=torch.get_num_threads(),
        )
        names, generation = (
            read_json(folder / f"{name}.json") for name in ("shared_vocabulary", "generation")
        )
        self.names = [names[piece] for piece in pieces]
        self.ours = dict.fromkeys(names, PAD) | {name: i for i, name in enumerate(self.names)}
        self.unwritable = [[names[piece]] for (piece,) in generation.get("bad_words_ids") or ()]
        self.longest = generation.get("max_position_embeddings", sys.maxsize)
        first = generation.get("forced_bos_token_id")  # BART starts every text with one
        self.start = [] if first is None else [names[first]]

    def spelt(self, ids: list[int]) -> list[str]:
        known = (word if word < len(self.names) else UNKNOWN for word in ids if word != PAD)
        return [*self.start, *(self.names[word] for word in known)]


def convert(exported: Path, folder: Path, type: str, smooth: bool = True) -> None:
    """From a folder that `export` wrote, by CTranslate2's own converter."""
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):
        def load_model(self, *given: Any, **options: Any) -> Any:
            network = super().load_model(*given, **options)
            # It reads this key of BART's, which transformers has dropped.
            network.config.normalize_before = getattr(
                network.config, "normalize_before", hasattr(network.get_encoder(), "layer_norm")
            )
            if smooth and network.config.model_type in ("t5", "mt5"):
                # A few of the inputs of T5's output layer are a hundred times the others.
                head, last = network.lm_head, network.decoder.final_layer_norm
                factors = smoothing(head.weight, last.weight)
                head.weight = torch.nn.Parameter(head.weight / factors)  # no longer the embeddings
                last.weight *= factors
            return network

        def load_tokenizer(self, *given: Any, **options: Any) -> Any:
            tokenizer = super().load_tokenizer(*given, **options)
            tokenizer.bos_token = tokenizer.bos_token or tokenizer.eos_token  # it must have one
            return tokenizer

    try:
        Converter(str(exported)).convert(str(folder), quantization=type, force=True)
    except ValueError as error:
        reason = str(error).partition(" (supported")[0]
        raise BadKey("search.engine", f"CTranslate2 cannot run this model: {reason}") from error


def check_exportable(model: Model) -> None:
    try:
        model.exported_ids()
    except StylekitError as error:
        message = f"CTranslate2 runs only what `stylekit export` can write. {error}"
        raise BadKey("search.engine", message) from error
    if not find_spec("ctranslate2"):
        message = "It needs the extra [ctranslate2]. In stylekit's clone, run: "
        raise BadKey("search.engine", f"{message}pip install '.[ctranslate2]'")


def check_convertible(model: Model) -> None:
    """By a trial, since only the converter knows which architectures it has."""
    with tempfile.TemporaryDirectory() as folder:
        model.export(Path(folder, "exported"), 0, "")
        convert(Path(folder, "exported"), Path(folder, "converted"), "float32")


def check_type(precision: str, device: torch.device) -> None:
    import ctranslate2

    offered = ctranslate2.get_supported_compute_types(device.type, device.index or 0)
    if TYPES[precision] not in offered:
        others = " or ".join(repr(name) for name, type in TYPES.items() if type in offered)
        message = f"CTranslate2 has no {precision} on this {device.type}. Use {others}."
        raise BadKey("search.precision", message)
