"""How `prepare`'s time and `transfer`'s memory grow with ten times the text."""

import argparse
import csv
import json
import sys
from pathlib import Path

from measure import STYLEKIT, keep, machine, timed

PAIRS = """
import json, stylekit
corpus = stylekit.datasets.get("bible")().load()
print(json.dumps([list(example.texts.values()) for example in corpus.train]))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, metavar="WORK", help="a new folder for files and figures"
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a finished run of bible_kjv_asv")
    given = parser.parse_args()
    work = given.work.resolve()
    work.mkdir(parents=True)
    pairs = json.loads(timed([sys.executable, "-c", PAIRS], work).output)
    dataset = "dataset = { name = 'table', path = 'pairs.csv', columns = ['kjv', 'asv'] }"
    (work / "pairs.toml").write_text(f'extends = "bible_kjv_asv"\n{dataset}')
    figures = {"machine": machine()}
    for times in (1, 10):
        # Numbered, so that no cache sees a sentence twice.
        rows = [[f"{times}{n} {text}" for text in pair] for n in range(times) for pair in pairs]
        with (work / "pairs.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("kjv", "asv"), *rows])
        (work / "lines.txt").write_text("".join(f"{source}\n" for source, _ in rows[::3]))
        counts = len(rows), len(rows[::3])
        del rows
        figures[f"prepare {counts[0]} pairs"] = timed(
            [*STYLEKIT, "prepare", "pairs.toml"], work
        ).figures()
        command = [
            *STYLEKIT,
            "transfer",
            given.run.resolve(),
            "lines.txt",
            "--to",
            "asv",
            "--beam",
            1,
        ]
        figures[f"transfer {counts[1]} lines"] = timed(command, work).figures()
    keep(figures, work / "scale.json")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
