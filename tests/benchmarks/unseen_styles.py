"""Runs the bench `unseen_styles` beside its controls, and keeps the figures.

    python tests/benchmarks/unseen_styles.py WORK FILE [--split dev] [--set KEY=VALUE]...

`vector` and `zeros` are trained on the same text as `from_examples`. `vector` cannot write a
held-out style, so it stands in with the mean of its vectors, and with the trained style whose
outputs score best on that style's dev verses. That is the hard control: it has read the answers.
"""

import argparse
from pathlib import Path

import sacrebleu
from measure import keep, machine

import stylekit
from stylekit.process_settings import keep_freed_memory
from stylekit.recipe.recipe import read_recipe

ADJUSTERS = ("from_examples", "vector", "zeros")


def train(config, adjuster, work, settings):
    overrides = [*settings, f"model.adjuster={adjuster}"]
    if adjuster != "from_examples":
        held_out = config.train.held_out
        versions = [name for name in config.dataset.options["versions"] if name not in held_out]
        directions = [f"kjv-{name}" for name in versions[1:]]
        overrides += ["train.held_out=false", f"dataset.versions={versions}"]
        overrides.append(f"train.directions={directions}")
    stylekit.run("unseen_styles", work / adjuster, overrides=overrides, resume=True)
    return stylekit.load(work / adjuster)


def with_mean_vector(run):
    """`vector`'s model, with every style given the mean of the trained ones."""
    model = stylekit.load(run)
    generator = model._run.system.generator
    vectors = generator.model.adjuster.vectors.weight.data
    vectors[:] = vectors[[generator.styles.index(style) for style in generator.targets]].mean(0)
    return model


def nearest_style(model, task):
    def bleu(style):
        outputs = model.transfer(task.sources, style)
        return sacrebleu.corpus_bleu(outputs, [[row[0] for row in task.references]]).score

    return max(model.styles, key=bleu)


def compared(tasks, outputs):
    """Each system's BLEU over the tasks together, and its p against `from_examples`."""
    sources = [source for task in tasks for source in task.sources]
    references = [row for task in tasks for row in task.references]
    outputs = outputs | {"copying": sources}
    results = {
        name: stylekit.score(sources, own, references, ["bleu"]) for name, own in outputs.items()
    }
    rows = stylekit.compare(results, "from_examples").rows()
    return {
        row["system"]: {"bleu": round(row["score"], 2), "p": row["p"]}
        for row in rows
        if row["system"] in outputs
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--set", action="append", default=[], dest="settings")
    parser.add_argument("--only-train", choices=ADJUSTERS, help="to train them side by side")
    given = parser.parse_args()
    keep_freed_memory()
    config = read_recipe("unseen_styles", given.settings).resolve()
    if given.only_train:
        train(config, given.only_train, given.work, given.settings)
        return
    models = {name: train(config, name, given.work, given.settings) for name in ADJUSTERS}
    corpus = config.load_corpus()

    def task(split, style):
        return corpus.task(split, stylekit.Direction("kjv", style)).sampled(config.test_sample)

    trained = [task(given.split, style) for style in models["vector"].styles]
    outputs = {
        name: [
            line for own in trained for line in model.transfer(own.sources, own.direction.target)
        ]
        for name, model in models.items()
    }
    figures = {"machine": machine(), "split": given.split, "settings": given.settings}
    figures["trained styles"] = compared(trained, outputs)

    mean = with_mean_vector(given.work / "vector")
    for style in config.train.held_out:
        held_out = task(given.split, style)
        nearest = nearest_style(models["vector"], task("dev", style))
        by_examples = stylekit.Style(examples=corpus.examples_of(style, config.seed))
        outputs = {
            "from_examples": models["from_examples"].transfer(held_out.sources, by_examples),
            "zeros": models["zeros"].transfer(held_out.sources, nearest),
            "mean vector": mean.transfer(held_out.sources, nearest),
            f"nearest: {nearest}": models["vector"].transfer(held_out.sources, nearest),
        }
        figures[style] = compared([held_out], outputs)
        figures[style]["first outputs"] = outputs["from_examples"][:3]
    keep(figures, given.file)


if __name__ == "__main__":
    main()
