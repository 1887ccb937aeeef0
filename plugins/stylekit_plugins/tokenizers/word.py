"""Words and punctuation marks, with the spacing carried by the marks.

One space between two words is implied, so a word is one token wherever it stands:

    'Lo, I (am) here.'  ->  'Lo'  ', '  'I'  ' ('  'am'  ') '  'here'  '. '

A number, an address, a tag such as <b> or [red], and a run of one mark each stay whole, so that a
model copies them in one piece.
"""

from collections.abc import Sequence
from functools import lru_cache

import regex
from pydantic import PositiveInt

import stylekit
from stylekit import UNSPACED

# Scripts that put no spaces between words are read a character at a time.
LETTER = rf"[\w--{UNSPACED}]"
# Within a word: don't, example.org, me@here, 3.5, 1,000, 10:30, 1/2.
JOINER = r"(?:['’@]|\.(?=[\p{Ll}\d])|(?<=\d)[,:/](?=\d))"
ADDRESS = r"https?://[!-~]*[A-Za-z0-9/]"
WORD = regex.compile(rf"(?!{ADDRESS}){LETTER}+(?:{JOINER}{LETTER}+)*", regex.V1)
TAG = r"</?[A-Za-z_]+/?>|\[/?[A-Za-z_]+\]"
MARK = rf"{ADDRESS}|{TAG}|(?:\.{{2,}}|[!?]{{2,}}|-{{2,}})(?!\p{{M}})|(?=[^\w\s])\X"
TOKEN = regex.compile(
    rf"{WORD.pattern}|{UNSPACED}\p{{M}}*| ?(?:{MARK}) ?|\s+|.", regex.V1 | regex.S
)


@lru_cache(maxsize=1 << 16)
def _is_word(token: str) -> bool:
    return WORD.fullmatch(token) is not None


class WordTokenizer(stylekit.Tokenizer):
    """Words and punctuation marks. It gives back spacing exactly, and by default case.

    A number, an address or a tag such as <b> stays whole. A script without spaces is read a
    character at a time.

    Options:
        min_count: A token that training sees fewer times is unknown, though a model may copy it.
        max_size: The most tokens in the vocabulary.
        lowercase: The model reads and writes lower case. The tagger still sees the capitals.
    """

    lowercase = False

    def __init__(
        self,
        *,
        min_count: PositiveInt = stylekit.Tokenizer.min_count,
        max_size: PositiveInt = stylekit.Tokenizer.max_size,
        lowercase: bool = False,
    ) -> None:
        super().__init__(min_count=min_count, max_size=max_size)
        self.lowercase = lowercase

    def split(self, text: str) -> list[str]:
        tokens = self._cut(text)
        return [token.lower() for token in tokens] if self.lowercase else tokens

    def as_written(self, text: str, tokens: list[str]) -> list[str]:
        return self._cut(text) if self.lowercase else tokens

    def _cut(self, text: str) -> list[str]:
        # With a space added, the mark that ends a line is the same token as one in its middle.
        tokens = TOKEN.findall(text + " ")
        if tokens[-1] == " " and not text.endswith(" "):
            tokens.pop()
        last = len(tokens) - 1
        return [
            token
            for i, token in enumerate(tokens)
            if not (
                token == " "
                and 0 < i < last
                and _is_word(tokens[i - 1])
                and _is_word(tokens[i + 1])
            )
        ]

    def join(self, tokens: Sequence[str]) -> str:
        spaced = (
            f" {token}" if i and _is_word(token) and _is_word(tokens[i - 1]) else token
            for i, token in enumerate(tokens)
        )
        return "".join(spaced).removesuffix(" ")
