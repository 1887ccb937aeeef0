"""Errors in a user's data files whose remedy depends on how the files were named.

A recipe names files by its keys, and `stylekit init` by its flags. Each problem has a type, and
keeps its description apart from its advice, so that a caller can give advice of its own.
"""

from stylekit.errors import StylekitError


class DataError(StylekitError):
    """A problem with a data file. The message is the problem, followed by the advice.

    Args:
        problem: What is wrong, in words that suit any caller.
        advice: How to mend it, which may name a recipe's key.
    """

    separator = " "  # between the problem and the advice

    def __init__(self, problem: str, advice: str = "") -> None:
        self.problem = problem
        super().__init__(self.with_advice(advice))

    def with_advice(self, advice: str) -> str:
        """Return the message that describes this problem and then gives `advice`."""
        return f"{self.problem}{self.separator}{advice}" if advice else self.problem


class WrongEncoding(DataError):
    """A file's bytes are not text in the encoding that it was read with."""


class MissingHeader(DataError):
    """A table's first rows name none of the columns asked for, so it may have no header."""

    separator = "\n"  # the problem may end in a long list of columns


class UnequalLengths(DataError):
    """Files that should match line by line have different numbers of lines."""


class TooFewExamples(DataError):
    """There are too few distinct examples to draw the dev and test splits from."""
