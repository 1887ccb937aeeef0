"""Runs adjusters on the bench `frozen_styles`, beside LoRA and full fine-tuning.

    python tests/benchmarks/frozen_styles.py WORK [--systems NAME...] [--seeds N...]

Each system's learning rate is the one with the best dev BLEU under seed 1. Its other seeds then
use that rate. Finished runs in WORK are not repeated, and each system's figures are kept as they
arrive, in results/frozen_styles.json.
"""

import argparse
from pathlib import Path
from statistics import fmean

from measure import HERE, keep_under

import stylekit
from stylekit.contracts.sizes import Counts
from stylekit.process_settings import keep_freed_memory
from stylekit.recipe.recipe import read_recipe

RESULTS = HERE / "results/frozen_styles.json"
RATES = [0.003, 0.01]
UNFROZEN = {"model.frozen": False, "model.adjuster": False, "model.dropout": 0}
# Each system's settings, and the learning rates to choose among.
SYSTEMS = {
    "vector": ({"model.adjuster": "vector"}, [0.02, 0.06, 0.2]),
    "low_rank": ({"model.adjuster": "low_rank"}, [0.02, 0.06]),
    **{
        name: ({"model.adjuster": name}, RATES)
        for name in ("style_matrix", "fixed_query", "film", "experts", "from_examples")
    },
    **{name: ({"model.adjuster": name}, [1.0]) for name in ("zeros", "mean_difference")},
    "LoRA": (UNFROZEN | {"model.lora": 1}, [0.003, 0.01]),
    "full fine-tuning": (UNFROZEN, [0.0003, 0.001]),
}


def run(work, name, rate, seed):
    overrides = SYSTEMS[name][0] | {"train.learning_rate": rate, "seed": seed}
    folder = work / f"{name}-{rate}" / f"seed-{seed}"
    return stylekit.run("frozen_styles", folder, overrides=overrides, resume=True)


def tuned(work, name, seeds):
    """Return a system's dev BLEU at each rate, and its runs at the best of them."""
    dev = {rate: run(work, name, rate, 1).training["dev"]["bleu"] for rate in SYSTEMS[name][1]}
    return dev, [run(work, name, max(dev, key=dev.get), seed) for seed in seeds]


def parameters(name):
    config = read_recipe("frozen_styles", SYSTEMS[name][0]).resolve()
    model = config.system.options["model"](Counts(words=16, tags=0, styles=3))
    return sum(weights.numel() for weights in model.parameters() if weights.requires_grad)


def against(runs, baseline):
    """The runs' pooled score, with a paired test against other runs, or else against copying."""
    places = [runs[0].folder.parent] + ([baseline[0].folder.parent] if baseline else [])
    rows = stylekit.compare(places, places[1] if baseline else None, direction="all").rows()
    return rows[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=[*SYSTEMS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    given = parser.parse_args()
    keep_freed_memory()
    _, vector = tuned(given.work, "vector", given.seeds)
    for name in given.systems:
        dev, runs = tuned(given.work, name, given.seeds)
        figures = {
            "dev_bleu_by_rate": {rate: round(bleu, 2) for rate, bleu in dev.items()},
            "bleu_by_seed": [round(run.scores["all"]["bleu"], 2) for run in runs],
            "copy": round(runs[0].copy_scores["all"]["bleu"], 2),
            "p_against_copy": against(runs, None)["p"],
            "p_against_vector": None if name == "vector" else against(runs, vector)["p"],
            "heeds_style": round(fmean(run.training["heeds_style"] for run in runs)),
            "parameters": parameters(name),
            # The quickest, since other work on the machine can only slow a run.
            "training_seconds": round(min(run.training["seconds"] for run in runs)),
        }
        print(name, figures)
        keep_under(name, figures, RESULTS)


if __name__ == "__main__":
    main()
