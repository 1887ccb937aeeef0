"""Times `meaning` and `grammar` on 1,000 of ParaDetox's references, and then on them again.

The cache starts empty, and loading the judges is not timed.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from measure import keep_under

import stylekit
from stylekit.process_settings import keep_freed_memory

SENTENCES = 1000


def measure(name, task):
    metric = stylekit.metrics.get(name)()
    metric.prepare(None)
    figures = {}
    for turn in ("seconds", "seconds_again"):
        started = time.perf_counter()
        scores = metric.statistics(task, [references[0] for references in task.references])
        figures[turn] = round(time.perf_counter() - started, 1)
    return figures | {"score": round(float(scores.mean()), 4)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE", help="for the figures")
    given = parser.parse_args()
    keep_freed_memory()  # as the command does
    corpus = stylekit.datasets.get("paradetox")().load()
    (task,) = corpus.tasks("test", corpus.directions[:1])
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STYLEKIT_CACHE"] = cache
        for name in ("meaning", "grammar"):
            keep_under(name, figures := measure(name, task.thinned(SENTENCES)), given.file)
            print(name, figures)


if __name__ == "__main__":
    main()
