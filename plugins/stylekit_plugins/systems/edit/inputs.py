"""Words as the encoder's pieces, and batches of them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from stylekit_plugins.systems.edit.tags import Word

BATCH_PIECES = 500


class EncoderInput(NamedTuple):
    """A sentence as the encoder reads it."""

    pieces: list[int]
    # Where to read states. In a source: each word's first piece, and the last piece for its end.
    places: list[int]


def tokenized(tokenizer: Any, prefix: str, words: Sequence[Word]) -> EncoderInput:
    """Tokenize words after a prefix."""
    text = prefix
    starts = []
    for word in words:
        starts.append(len(text) + len(word.space))
        text += word.space + word.text
    encoding = tokenizer(text)
    pieces = encoding["input_ids"]
    places = [encoding.char_to_token(start) or 0 for start in starts]
    return EncoderInput(pieces, [*places, len(pieces) - 1])


def split_shared(tokenizer: Any, words: Sequence[Word], sentence: EncoderInput) -> EncoderInput:
    """Split each piece that holds several words, such as "..." or two Chinese characters.

    Words that share a piece share a state, and would all get the same tag.
    """
    sharing: dict[int, list[int]] = {}
    for index, place in enumerate(sentence.places):
        sharing.setdefault(place, []).append(index)
    pieces: list[int] = []
    places = list(sentence.places)
    for place, piece in enumerate(sentence.pieces):
        indices = sharing.get(place, [])
        parts = _smaller_pieces(
            tokenizer, piece, [words[i].text for i in indices[1:] if i < len(words)]
        )
        for order, index in enumerate(indices):
            places[index] = len(pieces) + min(order, len(parts) - 1)
        pieces += parts
    return EncoderInput(pieces, places)


def _smaller_pieces(tokenizer: Any, piece: int, last_words: list[str]) -> list[int]:
    """Split the words that end a piece off it, if the vocabulary has a piece for every part."""
    if not last_words:
        return [piece]
    token = tokenizer.convert_ids_to_tokens(piece)
    ending = "".join(last_words)
    parts = tokenizer.convert_tokens_to_ids([token.removesuffix(ending), *last_words])
    return parts if token.endswith(ending) and tokenizer.unk_token_id not in parts else [piece]


def padded(tokenizer: Any, inputs: Sequence[EncoderInput]) -> dict[str, Tensor]:
    """Return the `pieces` [B,S], their `mask` [B,S] and the `places` [B,W] of a batch."""
    pieces = rows_of([sentence.pieces for sentence in inputs], -1)
    mask = pieces >= 0
    padding = tokenizer.pad_token_id or 0
    places = rows_of([sentence.places for sentence in inputs], 0)
    return {"pieces": pieces.where(mask, padding), "mask": mask, "places": places}


def rows_of(lists: Sequence[Sequence[Any]], padding: int) -> Tensor:
    """Pad lists of whole numbers, or of lists of them, on the right."""
    return pad_sequence([torch.tensor(row) for row in lists], True, padding)


def batches_of(inputs: Sequence[EncoderInput]) -> Iterator[list[int]]:
    """Group the inputs' indices into batches of similar length, so that little is padding."""
    rows: list[int] = []
    for row in sorted(range(len(inputs)), key=lambda row: len(inputs[row].pieces)):
        if rows and (len(rows) + 1) * len(inputs[row].pieces) > BATCH_PIECES:
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows
