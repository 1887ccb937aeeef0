"""Telling which columns of a table of ratings hold the texts, the raters and each aspect."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from stylekit.errors import StylekitError

Row = Mapping[str, Sequence[str]]  # the cells under each heading
TEXTS = ("source", "output")  # the columns that a table must have
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
HIGHEST_SCALE = 100  # a column with larger numbers is not taken for ratings
RATER = "(rater|annotator|worker|judge|participant|evaluator)"

# The patterns below match a heading's words, as `_words` gives them. Mechanical Turk puts "Input."
# before what a rater was shown, and "Answer." before what they gave.
ROLES = {
    "source": "(input )?source",
    "output": "(input )?output",
    "to": "(input )?to",
    "controls": "(input )?controls",
    "reference": r"(input )?reference( \d+)?",
    "rater": f"{RATER}( ?id| name)?|prolific pid",
    "status": "(assignment|submission)? ?status",
}
# Columns that hold numbers but not ratings: identifiers, working times, and a crowd task's terms.
NO_RATING = re.compile(
    r"(.* )?(id|index|item|row|line|no|nr|number|seed|system)"
    r"|(.* )?(time|timing|timestamp|duration|elapsed|latency|date)( .*)?"
    r"|(.* )?(hours|hrs|minutes|mins|secs|ms)( .*)?"
    r"|.*(seconds|assignments|reward|bonus)|worktime|hitid|assignmentid"
    r"|age|progress|finished|(unnamed|input)( .*)?|"  # the last is a heading with no word, as "#"
)
# What tells one rater's column from another's: "meaning rater 1", "r 1 meaning" or "meaning 1".
WHOSE = re.compile(rf"\b({RATER} (\d+|[a-z])|r \d+)\b|(?<=\w\w) (\d+|[a-z])$")
ANSWER = re.compile(r"^answer\.", re.IGNORECASE)
NUMBERED_QUESTIONS = ("question", "aspect", "criterion")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """The headings of the columns that hold each thing. A list is empty if there is none."""

    source: list[str]
    output: list[str]
    to: list[str]  # the target style
    controls: list[str]  # how the rewrite was asked for
    references: list[str]
    rater: list[str]  # who gave the row's ratings
    status: list[str]  # whether the row's work was accepted
    aspects: dict[str, list[str]]  # an aspect has several columns if each rater has one


def headings_to_find(named: Sequence[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """Return the headings that a table must have, and others by which its header is known."""
    required = list(dict.fromkeys(heading for _, heading in named))
    taken = {heading.casefold() for heading in required}
    usual = [*TEXTS, "to", "reference", "Input.source", "Input.output"]
    return required, [heading for heading in usual if heading.casefold() not in taken]


def columns_of(path: Path, rows: Sequence[Row], named: Sequence[tuple[str, str]]) -> Columns:
    """Find what each column holds: by the user's word, or else by its heading and its cells.

    Args:
        path: The table, for messages.
        rows: Its rows.
        named: Pairs of a name and a heading. A name that is not one of `ROLES` is an aspect, and
            if the user names any aspect, no other column is taken for one.
    """
    given: dict[str, list[str]] = {}
    for name, heading in dict.fromkeys(named):
        given.setdefault(name.lower() if name.lower() in ROLES else name, []).append(heading)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    free = [heading for heading in headings if heading not in {used for _, used in named}]
    roles = {
        role: given.pop(role, []) or [heading for heading in free if _role(heading) == role]
        for role in ROLES
    }
    for role in TEXTS:
        if len(roles[role]) != 1:
            listed = ", ".join(f"{heading!r:.40}" for heading in roles[role] or headings[:40])
            raise StylekitError(
                f"{path} needs one column {role!r}. Name it with --column {role}=HEADING. "
                f"It has {listed}."
            )
    others = [heading for heading in free if not _role(heading)]
    aspects = given or _aspects(rows, others, has_raters=bool(roles["rater"]))
    if not aspects:
        raise StylekitError(
            f"{path} has no column of ratings, such as `meaning` from 1 to 5. "
            "--column meaning=HEADING names one."
        )
    return Columns(references=roles.pop("reference"), aspects=aspects, **roles)


def cells_of(row: Row, headings: Sequence[str]) -> list[str]:
    """Return a row's cells under some headings."""
    return [cell for heading in headings for cell in row.get(heading, ())]


def number_in(cell: str) -> float | None:
    """Return the finite number in a cell, or None. A spreadsheet may write 3.5 as 3,5."""
    cell = unicodedata.normalize("NFKC", cell).strip()  # a Chinese keyboard types ３ for 3
    if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", cell, re.I):
        return None
    number = float(cell.replace(",", "."))
    return number if math.isfinite(number) else None


def can_be_rated(heading: str) -> bool:
    """Return whether a column of numbers with this heading would be read as ratings."""
    return not (_role(heading) or NO_RATING.fullmatch(_words(heading)))


def _aspects(
    rows: Sequence[Row], headings: Sequence[str], has_raters: bool
) -> dict[str, list[str]]:
    """Find the columns of ratings among some headings, and return those of each aspect."""
    answers = [heading for heading in headings if ANSWER.match(heading)]
    rated = [
        heading
        for heading in answers or headings
        if can_be_rated(heading) and _holds_ratings(rows, heading)
    ]
    names = {heading: ANSWER.sub("", heading) for heading in rated}
    if not has_raters:  # where each row is one rater's, numbered columns are different questions
        names |= _shared_names(names)
    aspects: dict[str, list[str]] = {}
    for heading, name in names.items():
        aspects.setdefault(name, []).append(heading)

    for name, own in aspects.items():
        if len(own) > 1:
            log.info("Read as one rater each of %s: %s.", name, ", ".join(own))
    unread = [heading for heading in headings if heading not in rated]
    if aspects and unread:
        log.info("Not read as ratings: %s.", ", ".join(unread))
    return aspects


def _shared_names(names: Mapping[str, str]) -> dict[str, str]:
    """Return the aspect of each heading whose name differs from another's only by its rater."""
    stems = {
        heading: " ".join(WHOSE.sub("", _words(name)).split()) or "rating"
        for heading, name in names.items()
    }
    counts = Counter(stems.values())
    return {
        heading: stem
        for heading, stem in stems.items()
        if counts[stem] > 1 and stem not in NUMBERED_QUESTIONS
    }


def _holds_ratings(rows: Sequence[Row], heading: str) -> bool:
    """Return whether most of a column's filled cells are numbers that a rating scale could have."""
    cells = [cell for row in rows for cell in cells_of(row, [heading])]
    numbers = [number_in(cell) for cell in cells if cell.casefold() not in MISSING]
    on_a_scale = [number is not None and abs(number) <= HIGHEST_SCALE for number in numbers]
    return 2 * sum(on_a_scale) > len(numbers)


def _role(heading: str) -> str | None:
    words = _words(heading)
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, words)), None)


def _words(heading: str) -> str:
    """Return a heading's words in lower case: "WorkTime_2" gives "work time 2"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", heading)
    return " ".join(regex.findall(r"[\p{L}\p{M}]+|\d+", spaced)).lower()
