"""The evidence for `init`'s choice: the dev BLEU of each model on a few of a corpus's pairs."""

import argparse
import json
from pathlib import Path

from measure import STYLEKIT, keep, machine, metrics_of, timed

from stylekit.recipe.recipe import read_recipe

CORPORA = {
    "paradetox": ("data/paradetox", []),
    "shakespeare": ("data/shakespeare", ["dataset.drop_seen=true"]),
    "bbe-asv": ("data/carlson_bbe_asv", []),
}
DEV = 300  # sentences of the corpus's own dev split


def write_files(work, name, size):
    """A text file for each style, of evenly spaced pairs, as a user might have."""
    corpus = read_recipe(*CORPORA[name]).resolve().load_corpus()
    task = corpus.task("train", corpus.directions[0]).thinned(size)
    for style, lines in zip(
        task.direction, (task.sources, [r[0] for r in task.references]), strict=True
    ):
        (work / f"pairs.{style}").write_text("".join(f"{line}\n" for line in lines))
    return [f"--from=pairs.{task.direction.source}", f"--to=pairs.{task.direction.target}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for runs and figures")
    parser.add_argument(
        "cases", nargs="+", metavar="CORPUS:PAIRS:MODEL", help="as in bbe-asv:2000:t5"
    )
    given = parser.parse_args()
    file = given.work / "starts.json"
    figures = json.loads(file.read_text()) if file.exists() else {"machine": machine()}
    for case in given.cases:
        name, size, model = case.split(":")
        work = given.work.resolve() / f"{name}-{size}"
        if not work.exists():
            work.mkdir(parents=True)
            timed([*STYLEKIT, "init", *write_files(work, name, int(size)), "--out=init.toml"], work)
        (work / f"{model}.toml").write_text(f'extends = ["init.toml", "models/{model}"]\n')
        unread = [
            "baselines=false",
            "test_sample=1",
            "metrics.meaning=false",
            "metrics.grammar=false",
        ]
        run = timed(
            [
                *STYLEKIT,
                "run",
                f"{model}.toml",
                f"--out={model}",
                *(f"--set={each}" for each in unread),
            ],
            work,
        )
        dev = f"--dataset={CORPORA[name][0]}", "--split=dev", f"--set=test_sample={DEV}"
        timed([*STYLEKIT, "evaluate", model, *dev, f"--out={model}-dev"], work)
        metrics = metrics_of(work / f"{model}-dev")
        scores = {
            key: next(iter(metrics[key].values()))["bleu"]["score"] for key in ("test", "copy")
        }
        figures[case] = run.figures() | {
            "steps": metrics["budget"]["steps"],
            "dev_bleu": round(scores["test"], 2),
            "copy": round(scores["copy"], 2),
        }
        keep(figures, file)
        print(case, json.dumps(figures[case]), flush=True)


if __name__ == "__main__":
    main()
