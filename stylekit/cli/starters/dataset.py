"""A dataset plugin for stylekit."""

import itertools
import random

import stylekit

PEOPLE = ["We", "They", "You", "I", "The others", "Our friends"]
VERBS = {"got": "obtained", "bought": "purchased", "need": "require", "asked for": "requested"}
THINGS = ["help", "a ticket", "more time", "the key", "a room", "some bread", "a map", "advice"]


@stylekit.datasets.register("starter")
class Starter(stylekit.Dataset):
    """Made-up plain and formal sentences. Put your own reading in `load`."""

    # Each parameter after the * is a key of [dataset]. A Path is relative to the recipe.
    def __init__(self, *, split_seed: int = 0) -> None:
        self.split_seed = split_seed

    def load(self) -> stylekit.Corpus:
        """Return the corpus. Every call must give the same text in the same order."""
        rows = [
            stylekit.Example(
                {"plain": f"{who} {verb} {what}.", "formal": f"{who} {VERBS[verb]} {what}."}
            )
            for who, verb, what in itertools.product(PEOPLE, VERBS, THINGS)
        ]
        random.Random(self.split_seed).shuffle(rows)
        return stylekit.Corpus(
            ["plain", "formal"], train=rows[40:], dev=rows[:20], test=rows[20:40]
        )
