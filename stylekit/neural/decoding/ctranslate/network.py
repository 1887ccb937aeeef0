"""A network that has been converted for CTranslate2, and its search in stylekit's ids."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from stylekit.contracts.model import Model
from stylekit.data.files import read_json, write_whole
from stylekit.data.vocabulary import PAD, RESERVED, UNKNOWN
from stylekit.errors import BadKey, StylekitError
from stylekit.neural.decoding.search import Hypothesis
from stylekit.recipe.settings import SearchSettings

SHORTLIST = 0.25  # the share of the vocabulary, commonest first, that any rewrite may draw on


class Converted:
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
        with errors_explained(device):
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

    def shortlisted(self, sources: list[list[int]], limit: int) -> list[list[int]]:
        """Search greedily among the commonest pieces and each source's own, and return the ids.

        That spares most of the output layer. CTranslate2 offers each sentence the pieces of its
        whole batch, so one that has taken another's is searched again alone. Every other rewrite is
        already what it would be alone, since a piece that was never chosen changed no choice.
        """

        def search(batch: list[list[int]]) -> list[list[int]]:
            shortest = len(self.start) + 1
            results = self._translate(
                batch, limit, beam_size=1, min_decoding_length=shortest, use_vmap=True
            )
            return [self._to_ids(result.hypotheses[0]) for result in results]

        common = int(SHORTLIST * len(self.names))
        rewrites = search(sources)
        for row, source in enumerate(sources):
            if any(word >= common and word not in source for word in rewrites[row]):
                (rewrites[row],) = search([source])
        return rewrites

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
        with errors_explained(self.device):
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


def write_shortlist(model: Model, folder: Path) -> None:
    """Write CTranslate2's vocabulary map, which lets a batch use the common pieces and its own."""
    every_name = read_json(folder / "shared_vocabulary.json")
    names = [every_name[piece] for piece in model.exported_ids().tolist()]
    # Ids follow the training text's frequencies, and then the pretrained tokenizer's own order.
    common = names[RESERVED : int(SHORTLIST * len(names))]
    # A line has a source piece, a tab, and the pieces that it allows. The first is for any source.
    # The format cannot name a piece that holds white space, as a few tokenizers' do.
    lines = ["\t" + " ".join(name for name in common if name.split() == [name])]
    lines += [f"{name}\t{name}" for name in names[RESERVED:] if name.split() == [name]]
    write_whole(folder / "vmap.txt", "\n".join(lines) + "\n")


@contextmanager
def errors_explained(device: torch.device) -> Iterator[None]:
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
