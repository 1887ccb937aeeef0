"""Search by the CTranslate2 inference engine, for a model that `export` can write.

The model is exported and converted once for each style, checked against the original, and kept in
the cache. The engine takes and returns token ids, so text is handled exactly as in stylekit's own
search.
"""

import logging
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
from stylekit.hardware import full_precision, has_bf16_weights
from stylekit.hub.loading import digest
from stylekit.neural.decoding.search import Hypothesis, length_limits
from stylekit.onednn import smoothing
from stylekit.recipe.settings import SearchSettings

VERSION = 3  # the version of the conversion, which is part of the cache key
TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}  # CTranslate2's name of each
# A conversion is tried on sources of these lengths, and writes at most PROBE_OUTPUT tokens of each.
PROBE_LENGTHS = (3, 6, 9)
PROBE_OUTPUT = 8
# How far rounding may move a token's log-probability, with fp32 weights and with bf16 ones.
FP32_TOLERANCE = 0.002
BF16_TOLERANCE = 0.1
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

        They come best first, and do not depend on the other sentences in the batch. This engine
        does not sample, so it ignores `seeds`.
        """
        if style not in self.styles:
            self.styles[style] = self._load(style)
        network = self.styles[style]
        sources = source.ids.tolist()
        limits = length_limits(source, settings).tolist()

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

    def _load(self, style: int) -> "_Converted":
        """Load one style's network from the cache, converting it if it is missing or damaged."""
        import ctranslate2

        key = [VERSION, ctranslate2.__version__, self._weights_hash, style]
        folder = cache_folder("ctranslate2") / key_digest(key)
        try:
            with filelock.FileLock(cache_folder("locks") / folder.name):
                with suppress(Exception):  # each of its files fails in a way of its own
                    return _Converted(folder, self.model, self.type, self.device)
                log.info("Converting the model for CTranslate2. It is kept in the cache.")
                with whole_folder(folder) as partial:
                    _convert_and_check(self.model, style, partial)
                return _Converted(folder, self.model, self.type, self.device)
        except OSError as error:
            advice = "Set STYLEKIT_CACHE to a writable folder."
            raise StylekitError(f"The converted model cannot be kept. {advice} {error}") from error


class _Converted:
    """One style's converted network. CTranslate2 identifies pieces by name, and not by id.

    Args:
        folder: The conversion, whose weights are in fp32.
        model: The model that it was converted from.
        type: CTranslate2's name for the precision to load it in.
        device: The device to load it on.
    """

    def __init__(self, folder: Path, model: Model, type: str, device: torch.device) -> None:
        import ctranslate2

        names = read_json(folder / "shared_vocabulary.json")
        generation = read_json(folder / "generation.json")
        self.names = [names[piece] for piece in model.exported_ids().tolist()]
        self.ids = dict.fromkeys(names, PAD) | {name: i for i, name in enumerate(self.names)}
        self.unwritable = [[names[piece]] for (piece,) in generation.get("bad_words_ids") or ()]
        self.longest = generation.get("max_position_embeddings", sys.maxsize)
        first = generation.get("forced_bos_token_id")  # BART starts every text with one
        self.start = [] if first is None else [names[first]]
        self.device = device
        with _errors_explained(device):
            self.translator = ctranslate2.Translator(
                str(folder),
                device.type,
                device_index=device.index or 0,
                compute_type=type,
                intra_threads=torch.get_num_threads(),
            )

    def search(
        self, sources: list[list[int]], limit: int, settings: SearchSettings, count: int
    ) -> list[list[Hypothesis]]:
        """Return each source's `count` best rewrites of at most `limit` tokens, best first."""
        results = self._translate(
            sources,
            limit,
            beam_size=settings.beam,
            num_hypotheses=count,
            return_scores=count > 1,
            length_penalty=settings.length_penalty,
            min_decoding_length=len(self.start) + 1,
        )
        beams = []
        for result in results:
            beam = []
            for names, score in zip(result.hypotheses, result.scores or [0.0], strict=True):
                ids = self._to_ids(names)
                # CTranslate2 counts the start in a rewrite's length, and our own search does not.
                score *= ((len(names) + 1) / (len(ids) + 1)) ** settings.length_penalty
                beam.append(Hypothesis(ids, score))
            beams.append(sorted(beam, key=lambda hypothesis: -hypothesis.score))
        return beams

    def greedy(self, source: list[int], limit: int) -> tuple[list[int], float]:
        """Return the ids of a source's greedy rewrite, with any END, and their log-probability."""
        (result,) = self._translate(
            [source],
            limit,
            beam_size=1,
            return_scores=True,
            return_end_token=True,
            length_penalty=0,
            min_decoding_length=0,
        )
        return self._to_ids(result.hypotheses[0]), result.scores[0]

    def _translate(self, sources: list[list[int]], limit: int, **options: Any) -> list[Any]:
        pieces = [self._to_names(ids) for ids in sources]
        length = max(map(len, pieces))
        if length > self.longest:
            raise StylekitError(
                f"The model reads at most {self.longest} pieces, and a text has {length}."
            )
        with _errors_explained(self.device):
            return self.translator.translate_batch(
                pieces,
                target_prefix=[self.start] * len(pieces) if self.start else None,
                max_input_length=0,  # otherwise it would silently truncate a long source
                max_decoding_length=min(len(self.start) + limit, self.longest),
                suppress_sequences=self.unwritable,
                **options,
            )

    def _to_names(self, ids: list[int]) -> list[str]:
        """Convert a padded source's ids to the names of the pieces that the network reads."""
        known = (word if word < len(self.names) else UNKNOWN for word in ids if word != PAD)
        return [*self.start, *(self.names[word] for word in known)]

    def _to_ids(self, names: list[str]) -> list[int]:
        """Convert the names of the pieces that the network wrote to ids, without its start."""
        return [self.ids[name] for name in names[len(self.start) :]]


def _convert_and_check(model: Model, style: int, folder: Path) -> None:
    """Write one style's conversion to `folder`, and raise `BadKey` unless it acts as the model."""
    # Windows cannot remove a file that a library still has mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as exported:
        model.export(Path(exported), style, "")
        convert(Path(exported), folder)
        config = read_json(Path(exported, "config.json"))
        generation = read_json(Path(exported, "generation_config.json"))
    write_json(folder / "generation.json", config | generation)

    tolerance = BF16_TOLERANCE if has_bf16_weights(model) else FP32_TOLERANCE
    gap = _greatest_gap(model, style, folder)
    if not gap <= tolerance:  # a gap of NaN is refused too
        raise BadKey(
            "search.engine",
            f"CTranslate2's conversion of this {config['model_type']} model disagrees with the "
            f"model itself, by {gap:.2g} in a token's log-probability. Use the engine 'torch'.",
        )


@torch.inference_mode()
def _greatest_gap(model: Model, style: int, folder: Path) -> float:
    """Have a conversion rewrite a few made-up sources, and the model score what it wrote.

    Scores are compared, and not words, because rounding alone may break a tie between two words.

    Returns:
        The greatest difference between their log-probabilities of a rewrite, for each token.
    """
    words = len(model.exported_ids())
    device = model.exported_ids().device
    network = _Converted(folder, model, "float32", device)
    draws = torch.Generator().manual_seed(0)
    gaps = []
    for length in PROBE_LENGTHS:
        source = [*torch.randint(RESERVED, words, (length,), generator=draws).tolist(), END]
        rewrite, theirs = network.greedy(source, PROBE_OUTPUT)
        ids = torch.tensor([source], device=device)  # [1,S]
        target = torch.tensor([rewrite], device=device)  # [1,T]
        with full_precision(device):
            encoding = model.eval().encode(Sentences(ids, torch.zeros_like(ids)))
            prediction = model.score(encoding, target, torch.tensor([style], device=device))
            ours = prediction.log_probs(target).sum().item()
        gaps.append(abs(ours - theirs) / len(rewrite))
    return torch.tensor(gaps).max().item()


@contextmanager
def _errors_explained(device: torch.device) -> Iterator[None]:
    """Turn a failure of CTranslate2, such as a missing CUDA library, into a message."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        advice = "Use the engine 'torch'."
        if "cublas" in str(error):
            advice = (
                "It needs CUDA 12's cuBLAS, whichever CUDA torch has. Install nvidia-cublas-cu12 "
                "and put its folder of libraries on the library path, or use the engine 'torch'."
            )
        message = f"CTranslate2 cannot run on {device}: {str(error).rstrip('.')}. {advice}"
        raise BadKey("search.engine", message) from error


def convert(exported: Path, folder: Path, smooth: bool = True) -> None:
    """Convert an exported model with CTranslate2's own converter.

    Args:
        exported: A folder that `export` wrote.
        folder: Where to write the converted model. It is in fp32, and loads in any precision.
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
        Converter(str(exported)).convert(str(folder), quantization="float32", force=True)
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
    """Convert the model and run it on its device, so that neither can fail after training."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _convert_and_check(model, 0, Path(folder))


def check_type(precision: str, device: torch.device) -> None:
    """Raise `BadKey` unless CTranslate2 supports this precision on this device."""
    import ctranslate2

    with _errors_explained(device):
        supported = ctranslate2.get_supported_compute_types(device.type, device.index or 0)
    if TYPES[precision] not in supported:
        others = " or ".join(repr(name) for name, type in TYPES.items() if type in supported)
        message = f"CTranslate2 has no {precision} on this {device.type}. Use {others}."
        raise BadKey("search.precision", message)
