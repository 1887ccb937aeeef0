"""Greedy search on one test sentence at a time, with `search.draft` and without, in turns."""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

from measure import keep_under

from stylekit.process_settings import keep_freed_memory


def race(run, count):
    import stylekit

    file = min(run.glob("outputs/test.*.source.txt"))
    to, lines = file.name.split(".")[1].split("-")[1], file.read_text().splitlines()
    lines = lines[:: max(1, len(lines) // count)][:count]
    models = {on: stylekit.load(run, overrides={"search.draft": on}) for on in (False, True)}
    seconds, outputs = Counter(), defaultdict(list)
    for model in models.values():
        model.transfer(lines[-1:], to, beam=1)  # which lays out the weights
    for line in lines:
        for on, model in models.items():
            started = time.perf_counter()
            outputs[on] += model.transfer([line], to, beam=1)
            seconds[on] += time.perf_counter() - started
    return {
        "sentences": len(lines),
        "plain_ms": round(1000 * seconds[False] / len(lines), 1),
        "drafted_ms": round(1000 * seconds[True] / len(lines), 1),
        "different_outputs": sum(a != b for a, b in zip(*outputs.values(), strict=True)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE", help="for the figures")
    parser.add_argument("runs", type=Path, metavar="RUN", nargs="+")
    parser.add_argument("--sentences", type=int, default=50)
    given = parser.parse_args()
    keep_freed_memory()
    for run in given.runs:
        keep_under(run.name, figures := race(run, given.sentences), given.file)
        print(run.name, figures)


if __name__ == "__main__":
    main()
