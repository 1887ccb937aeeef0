"""A million pairs through preparation and 200 steps of the main recipe, with a cold cache."""

import argparse
import csv
import json
import sys
from pathlib import Path

from measure import STYLEKIT, keep_under, metrics_of, timed
from scale import PAIRS

COUNT = 1_000_000
RECIPE = """
extends = ["data/bible", "models/lstm"]
dataset = { name = "table", path = "pairs.csv", columns = ["kjv", "asv"] }
train.max_steps = 200
test_sample = 100
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a new folder")
    (work := parser.parse_args().work.resolve()).mkdir(parents=True)
    pairs = json.loads(timed([sys.executable, "-c", PAIRS], work).output)
    with (work / "pairs.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["kjv", "asv"])
        for row in range(COUNT):  # numbered, so that no two are the same
            writer.writerow([f"{row // len(pairs)} {text}" for text in pairs[row % len(pairs)]])
    (work / "pairs.toml").write_text(RECIPE)
    run = timed([*STYLEKIT, "run", "pairs.toml", "--out", "run"], work)
    figures = run.figures() | {
        "training_seconds": round(metrics_of(work / "run")["training"]["seconds"])
    }
    keep_under(f"{COUNT} pairs", figures, work / "million.json")
    print(figures)


if __name__ == "__main__":
    main()
