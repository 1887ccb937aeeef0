"""Choosing how the metrics that count words split a test set's text."""

import logging
from functools import cache
from typing import Literal

import regex
import sacrebleu
from sacrebleu.tokenizers.tokenizer_base import BaseTokenizer

import stylekit

Tokenize = Literal["auto", "13a", "none", "intl", "zh", "char"]
UNSPACED = regex.compile(stylekit.UNSPACED)
SPACED_WORD = regex.compile(rf"[\w--{stylekit.UNSPACED}]+", regex.V1)
HAN = regex.compile(r"\p{Han}")
log = logging.getLogger("stylekit")


def tokenizer_name(task: stylekit.Task, tokenize: str = "auto") -> str:
    """Return the name of sacrebleu's tokenizer for a test set, given the option `tokenize`.

    "auto" gives "zh" for Chinese, "char" for another script without spaces, such as Japanese or
    Thai, and "13a" for the rest. It reads the sources and references and never the outputs, so
    every system gets the same tokenizer.
    """
    if tokenize != "auto":
        return tokenize
    references = [text for row in task.references for text in row]
    text = " ".join([*task.sources, *references])
    characters = len(UNSPACED.findall(text))
    words = len(SPACED_WORD.findall(text))
    if characters <= (characters + words) / 3:  # such as English that quotes a Chinese name
        return "13a"
    # "zh" leaves kana joined, and a large share of Japanese is kana.
    return "zh" if len(HAN.findall(text)) > 0.9 * characters else "char"


@cache
def tokenizer(name: str) -> BaseTokenizer:
    """Return one of sacrebleu's tokenizers, which puts a space between a line's tokens."""
    return sacrebleu.BLEU(tokenize=name).tokenizer


def warn_if_unsplit(task: stylekit.Task, tokenize: str, metric: str) -> None:
    """Warn if the user has chosen a tokenizer that needs spaces, for a script that has none."""
    if tokenize not in ("auto", "zh", "char") and tokenizer_name(task) != "13a":
        log.warning(
            'The script of this text has no spaces, and %s has tokenize = "%s". Unless the text is '
            'already segmented into words, set it to "auto".',
            metric,
            tokenize,
        )
