"""Times one search with one worker and with two, measures what ASHA saves, and sets the winner
beside the recipe's own values. Use a quiet machine with two cores or more.
"""

import argparse
import csv
import json
from pathlib import Path

from measure import STYLEKIT, keep, machine, metrics_of, timed

# Random search draws the same points however many workers there are.
SAME_TRIALS = ["tune.algorithm=random", "tune.resources.gpu=0"]
SEARCHES = {
    "as shipped": [],
    "two workers": [*SAME_TRIALS, "tune.asha=false", "tune.concurrent=2"],
    "one worker": [*SAME_TRIALS, "tune.asha=false", "tune.concurrent=1"],
    "two workers, ASHA": [*SAME_TRIALS, "tune.concurrent=2"],
}


def headline_bleu(run, system="test"):
    return round(next(iter(metrics_of(run)[system].values()))["bleu"]["score"], 2)


def search(recipe, out, settings):
    options = [part for setting in settings for part in ("--set", setting)]
    run = timed([*STYLEKIT, "tune", recipe, "--out", out, *options], out.parent)
    trials = list(csv.DictReader((out / "trials.csv").read_text().splitlines()))
    return {
        "seconds": round(run.seconds),
        "trials": len(trials),
        "steps": sum(int(trial["steps"]) for trial in trials),
        "dev": max(float(trial["objective"]) for trial in trials if trial["status"] == "done"),
        "test": headline_bleu(out / "best"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for runs and figures")
    parser.add_argument("--recipe", default="tune/quick")
    given = parser.parse_args()
    work = given.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    file = work / "tune.json"
    figures = json.loads(file.read_text()) if file.exists() else {"machine": machine()}
    # This also fills the cache, so that every search starts alike.
    default = work / "default"
    one_thread = ["--set", "train.threads=1"]
    timed([*STYLEKIT, "run", given.recipe, "--out", default, "--resume", *one_thread], work)
    figures["default"] = {system: headline_bleu(default, system) for system in ("test", "copy")}
    for number, (name, settings) in enumerate(SEARCHES.items()):
        if name not in figures:
            figures[name] = search(given.recipe, work / f"search-{number}", settings)
            keep(figures, file)
        print(name, figures[name], flush=True)
    one, two, asha = (figures[name] for name in ("one worker", "two workers", "two workers, ASHA"))
    print(f"Two workers are {one['seconds'] / two['seconds']:.2f} times as fast as one.")
    for cost in ("steps", "seconds"):
        print(f"ASHA saves {1 - asha[cost] / two[cost]:.0%} of the {cost}.")
    print("The recipe's own values:", figures["default"])


if __name__ == "__main__":
    main()
