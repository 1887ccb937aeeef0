"""Published sets of human ratings, by name. The raters' ids in their files are never read."""

import csv
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from stylekit.data.downloads import download
from stylekit.human_evaluation.ratings import Item

SERVER = "https://raw.githubusercontent.com"
# Each set's repository, as its owner, name and commit, and then the SHA-256 of each file.
LI = "lijuncen", "Sentiment-and-Style-Transfer", "14a48fa3f49a5d0020083830901037a4640deab4"
PAULI = "AmaliePauli", "style_transfer_evaluation", "1ec3ad9372da39ef8cdf4052285865442ba07ebb"
LI_FILES = {
    "amazon": "b44409bc1300041e0959b1900d4c7866f5223bd4758439945969677a695013c5",
    "yelp": "86e8136355c8f7e25553936538d2f294394b56b11b1f9173e730dd76bef2f17f",
}
PAULI_FILES = {
    1: "d204e15f82d0c2fd4f8c657b305c907a21317b71f21ca03b5a0beb7e4a5e1eba",
    2: "f834d957f650dd0551c53eb26d43cd916deb3f2005b63b691b6409d9c832801d",
    3: "55852e7e3ce3fac6590d7685449f037a9477ea161ed389f72d50b1b464e66edf",
    4: "3c257157926002d3ca0f1de4c102c7b5edd252d15de26537b1066abd86a93d75",
    5: "51c39d292078953dae46901a889b579e98767af2e7cf84862ea257b902027bbe",
    6: "6c38949fd4f915d15550d588fb66003c0a5b7e46a0bd40a09a6f1d8250093679",
}
LI_ASPECTS = {"topic": "meaning", "sentiment": "style", "grammaticality": "grammar"}


def li(corpus: str) -> Iterator[Item]:
    """Yield the ratings of Li et al. (2018) for the corpus "yelp" or "amazon".

    A row of their file holds one rater's ratings of eight rewrites of one source, separated by
    tabs.
    """
    columns = "Input.origs", "Input.mods", "Answer.responses", "Input.target"
    file = f"evaluation/human_ratings/ratings-{corpus}.csv"
    for row in _rows(LI, file, LI_FILES[corpus], columns):
        lists = (row[name].split("\t") for name in columns[:3])
        for source, output, response in zip(*lists, strict=True):
            answers = dict(answer.split("=") for answer in response.split())
            ratings = {ours: [float(answers[theirs])] for theirs, ours in LI_ASPECTS.items()}
            yield Item(source.strip(), output.strip(), row["Input.target"], (), ratings)


def pauli(*files: int) -> Iterator[Item]:
    """Yield the ratings of Pauli et al. (2025), three for each rewrite, from the numbered files."""
    answers = {
        aspect: [f"Answer{letter}_{rater}" for rater in (1, 2, 3)]
        for aspect, letter in (("meaning", "B"), ("style", "A"))
    }
    columns = "input", "output", "style_to", *answers["meaning"], *answers["style"]
    for number in files:
        for row in _rows(PAULI, f"data/syntest_anno{number}.csv", PAULI_FILES[number], columns):
            ratings = {aspect: [float(row[name]) for name in answers[aspect]] for aspect in answers}
            yield Item(row["input"], row["output"], row["style_to"], (), ratings)


PUBLISHED: dict[str, Callable[[], Iterator[Item]]] = {
    "li_yelp": partial(li, "yelp"),
    "li_amazon": partial(li, "amazon"),
    "pauli": partial(pauli, *PAULI_FILES),
    "pauli_dev": partial(pauli, 1, 2, 3),
    "pauli_test": partial(pauli, 4, 5, 6),
}


def _rows(
    origin: tuple[str, str, str], file: str, sha256: str, columns: Sequence[str]
) -> Iterator[dict[str, str]]:
    path = download("/".join([SERVER, *origin, file]), sha256, f"{origin[1]}/{file}")
    with path.open(encoding="utf-8", newline="") as lines:
        yield from ({name: row[name] for name in columns} for row in csv.DictReader(lines))
