"""Trains the default settings, untuned, on corpora that they were not made for, given as a user's
own files. It prints each one's test BLEU beside copying. STYLEKIT_DATA must hold the Chinese pairs.
"""

import argparse
import csv
import json
import os
import sys
from pathlib import Path

from measure import STYLEKIT, keep, machine, metrics_of, timed

SAMPLES = Path(os.environ.get("STYLEKIT_DATA", ""), "StyleTransferBibleData/Data/Samples").resolve()
CHINESE = SAMPLES.parents[2] / "Classical-Modern" / "shiji"


def spreadsheets(work, source, target, pairs=None):
    """Carlson's splits as CSV files. `pairs` keeps that many training verses, evenly spaced."""
    for split in ("train", "dev", "test"):
        stem = SAMPLES / f"{source.upper()}To{target.upper()}" / split.title()
        sources, targets = (
            stem.with_suffix(end).read_text().splitlines() for end in (".sourc", ".tgt")
        )
        rows = [
            (line.split(" ", 1)[1], other) for line, other in zip(sources, targets, strict=True)
        ]
        if split == "train" and pairs:
            rows = rows[:: len(rows) // pairs][:pairs]
        with (work / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([(source, target), *rows])
    return f"""[dataset]
name = "table"
train = "train.csv"
dev = "dev.csv"
test = "test.csv"
columns = ["{source}", "{target}"]"""


def chinese(work):
    return f"""tokenizer = "character"
metrics.bleu.tokenize = "zh"
[dataset]
name = "aligned"
files = {{ classical = "{CHINESE}.classical", modern = "{CHINESE}.modern" }}"""


CORPORA = {
    "bbe-asv": lambda work: spreadsheets(work, "bbe", "asv"),
    "chinese": chinese,
    "bbe-asv-400": lambda work: spreadsheets(work, "bbe", "asv", 400),
    "kjv-asv-400": lambda work: spreadsheets(work, "kjv", "asv", 400),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for runs and figures")
    parser.add_argument("--only", action="append", choices=CORPORA)
    given = parser.parse_args()
    if not (SAMPLES.exists() and CHINESE.parent.exists()):
        sys.exit(
            "STYLEKIT_DATA must name a folder with StyleTransferBibleData and Classical-Modern."
        )
    figures = {"machine": machine()}
    for name in given.only or CORPORA:
        work = given.work.resolve() / name
        work.mkdir(parents=True)
        (work / f"{name}.toml").write_text(
            f'extends = ["data/bible", "models/lstm"]\n{CORPORA[name](work)}\n'
        )
        run = timed([*STYLEKIT, "run", f"{name}.toml", "--out", "run"], work)
        metrics = metrics_of(work / "run")
        headline = next(iter(metrics["test"]))
        figures[name] = run.figures() | {
            "steps": metrics["training"]["steps"],
            "bleu": round(metrics["test"][headline]["bleu"]["score"], 2),
            "copy": round(metrics["copy"][headline]["bleu"]["score"], 2),
        }
        keep(figures, given.work / "defaults.json")
        print(name, json.dumps(figures[name]), flush=True)


if __name__ == "__main__":
    main()
