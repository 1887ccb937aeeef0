"""Steers SmolLM2-360M on Yelp, beside a random vector and beside prompting.

    python tests/benchmarks/steering.py WORK [--systems NAME...]

The steered models are asked only to rewrite, so the style can come from nowhere but the adjuster.
`low_rank` learns from a few pairs by the teacher of `yelp/distil`. The scale of `mean_difference`
is the one with the best product of accuracy and BLEU to the source on dev. Each result is left in
WORK/results, for `stylekit rate` and reading.py.
"""

import argparse
from pathlib import Path

import torch
from measure import HERE, keep_under

import stylekit
from stylekit.process_settings import keep_freed_memory
from stylekit_plugins.adjusters.mean_difference import MeanDifference

RESULTS = HERE / "results/steering.json"
DEMONSTRATIONS = str(HERE.parents[1] / "recipes/yelp/demonstrations.csv")
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SCALES = [0.25, 0.375, 0.5, 0.75]
PROMPTED = {"extends": "systems/teacher", "base": "HuggingFaceTB/SmolLM2-360M-Instruct"}
UNTOLD = PROMPTED | {"prompt": "Rewrite this. Keep its subject.\n{text}", "max_tokens": 40}
TRAINED = UNTOLD | {"adjuster": "low_rank", "steps": 50, "batch_size": 8, "learning_rate": 0.01}
SYSTEMS = {
    "no steering": UNTOLD,
    "mean_difference": UNTOLD | {"adjuster": "mean_difference"},
    "low_rank": {
        "extends": "systems/distil_two_styles",
        "teacher": {"demonstrations": DEMONSTRATIONS},
        "size": 96,
        "student": TRAINED | {"name": "chat"},
    },
    "an instruction": PROMPTED,
    "demonstrations": PROMPTED | {"demonstrations": DEMONSTRATIONS},
}


@stylekit.adjusters.register("random_vector")
class RandomVector(MeanDifference):
    """The control: a vector as long as the difference of means, in a random direction."""

    def forward(self, states, mask, previous, style):
        length = self.differences[0].norm()
        # Each block has a length of its own, and so a direction of its own.
        generator = torch.Generator().manual_seed(int(1e6 * length))
        direction = torch.randn(self.differences.size(1), generator=generator).to(length.device)
        vectors = torch.stack([direction, -direction]) * length / direction.norm()
        return self.scale * vectors[style, None].expand(-1, previous.size(1), -1)


def run(work, name, sentences):
    recipe = {"extends": "data/yelp", "system": SYSTEMS[name], "test_sample": sentences}
    recipe |= {"train": {"dev_size": 1}, "metrics": {"classifier": {"model": JUDGE}}}
    return stylekit.run(recipe, work / name, resume=True)


def steered(base, out, adjuster, scale, split, sentences):
    """Rewrite with the stored differences of means, at another scale."""
    if out.exists():
        return stylekit.Result(out)
    changes = {"system.adjuster": {"name": adjuster, "scale": scale}, "test_sample": sentences}
    return stylekit.evaluate(base, split=split, overrides=changes, out=out)


def scores_of(result):
    return {name: round(score, 1) for name, score in result.scores["all"].items()}


def mean_difference(work):
    """Return the figures of `mean_difference`, and those of its control."""
    base = run(work / "prepared", "mean_difference", 1)
    dev = {
        scale: scores_of(steered(base, work / f"dev/{scale}", "mean_difference", scale, "dev", 20))
        for scale in SCALES
    }
    scale = max(dev, key=lambda scale: dev[scale]["classifier"] * dev[scale]["source_bleu"])
    figures = {
        name: scores_of(steered(base, work / "results" / name, name, scale, "test", 50))
        for name in ("mean_difference", "random_vector")
    }
    figures["mean_difference"] |= {"scale": scale, "dev_by_scale": dev}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=[*SYSTEMS])
    given = parser.parse_args()
    keep_freed_memory()
    for name in given.systems:
        if name == "mean_difference":
            found = mean_difference(given.work)
        else:
            found = {name: scores_of(run(given.work / "results", name, 50))}
        for system, figures in found.items():
            print(system, figures, flush=True)
            keep_under(system, figures, RESULTS)


if __name__ == "__main__":
    main()
