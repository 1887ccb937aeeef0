"""Changing the case of words as a writer would: "iPhone" opens a sentence as it is."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import regex

import stylekit

# A web or e-mail address, a file's name or an identifier. Its case is part of its meaning.
ADDRESS = regex.compile(r"\w(?:://|[@_]\w|\.\p{Ll}{2})")
INNER_CAPITAL = regex.compile(r"\p{Ll}+\p{Lu}")
SAMPLE = 1000  # examples
TURKISH_SHARE = 0.05  # of words, that have a Turkish letter


@dataclass(frozen=True)
class Casing:
    """A language's rules of case. Turkish and Azerbaijani pair i with İ, and ı with I."""

    turkish: bool = False

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Casing":
        """Find the rules that some texts follow. A Turkish name in English does not count."""
        words = [word for text in texts for word in text.split() if word[0].islower()]
        turkish = sum("ı" in word or "ğ" in word for word in words)
        return cls(turkish > TURKISH_SHARE * len(words))

    @classmethod
    def of_corpus(cls, corpus: stylekit.Corpus) -> "Casing":
        """Find the rules that a corpus follows, from a sample of its training text."""
        sample = corpus.train[:: len(corpus.train) // SAMPLE + 1]
        return cls.of(text for example in sample for text in example.texts.values())

    def lower(self, text: str) -> str:
        """Put a text in lower case."""
        # Python would leave the dot of İ behind, as a character of its own.
        text = unicodedata.normalize("NFC", text).replace("İ", "i")
        return (text.replace("I", "ı") if self.turkish else text).lower()

    def upper(self, text: str) -> str:
        """Put a text in upper case, except for any address."""
        words = text.split(" ")
        return " ".join(word if is_address(word) else self._dotted(word).upper() for word in words)

    def capitalised(self, text: str) -> str:
        """Give a text an opening capital, unless it opens with an address or a name like eBay."""
        word = text.partition(" ")[0]
        if is_address(word) or INNER_CAPITAL.match(word):
            return text
        return self._dotted(text[:1]).title() + text[1:]

    def _dotted(self, text: str) -> str:
        return text.replace("i", "İ") if self.turkish else text


USUAL = Casing()


def is_address(word: str) -> bool:
    """Say whether a word is a web or e-mail address, a file's name or an identifier."""
    return ADDRESS.search(word) is not None
