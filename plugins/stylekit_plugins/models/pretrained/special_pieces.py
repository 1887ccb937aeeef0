"""The special pieces with which each family of pretrained networks opens a text.

| family       | the encoder reads | the decoder starts from |
|--------------|-------------------|-------------------------|
| T5, Pegasus  | TEXT </s>         | <pad>                   |
| BART         | <s> TEXT </s>     | </s> <s>                |
| mBART-50     | de_DE TEXT </s>   | </s> de_DE              |
| T5Gemma      | TEXT <eos>        | <bos>                   |
"""

from pathlib import Path
from typing import Any

import regex

import stylekit

LANGUAGE_CODE = regex.compile(r"[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}")  # mBART's, or NLLB's


def opening_pieces(tokenizer: Any, base: str | Path, language: str | None) -> list[int]:
    """Return the ids of the pieces that come before a text.

    Raises:
        StylekitError: If `language` does not suit the tokenizer, or that puts pieces after </s>.
    """
    pieces = tokenizer("")["input_ids"]
    if tokenizer.eos_token_id in pieces[:-1]:
        raise stylekit.StylekitError(
            f"stylekit cannot use {base}, which puts the language after the end of a text, as "
            "mBART-25 does. mBART-50 puts it first: try facebook/mbart-large-50."
        )
    if not hasattr(tokenizer, "src_lang"):
        if language:
            raise stylekit.StylekitError(f"{base} takes no language. Remove model.language.")
        return [piece for piece in pieces if piece != tokenizer.eos_token_id]
    codes = sorted(filter(LANGUAGE_CODE.fullmatch, tokenizer.get_vocab()))
    if language not in codes:
        raise stylekit.StylekitError(
            f"{base} must be told the language of your text. With the model `seq2seq`, set "
            f"model.language to one of: {', '.join(codes)}."
        )
    return [tokenizer.convert_tokens_to_ids(language)]


def decoder_prefix(network: Any, base: str | Path, opening: list[int]) -> list[int]:
    """Return the ids that an encoder-decoder's decoder reads before the first word.

    `opening` is the result of `opening_pieces`.
    """
    config = network.config
    start = getattr(config, "decoder_start_token_id", None)
    if config.model_type == "mbart":  # it was trained with a text's last piece moved to the front
        start = config.eos_token_id
    elif config.model_type == "t5gemma":
        start = config.decoder.bos_token_id
    if start is None:
        raise stylekit.StylekitError(
            f"stylekit cannot use {base}, whose config.json has no decoder_start_token_id."
        )
    return opening if opening[:1] == [start] else [start, *opening]
