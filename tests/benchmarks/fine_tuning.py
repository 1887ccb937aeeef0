"""Fine-tuning on ParaDetox, beside transformers' Seq2SeqTrainer, each in a process of its own.

"Whole" trains every weight, with dropout and the whole softmax. "Lean" is our recipe, and the
Trainer with as much of that as it has: no dropout, frozen embeddings and batches of like length.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

from measure import STYLEKIT, keep_under, machine, metrics_of, timed

BASES = {"t5": "google-t5/t5-small", "bart": "facebook/bart-base"}
PAIRS = 26  # in a batch, which is the mean of our recipes'
BRIEF = ["baselines=[]", "metrics.accuracy=false", "train.dev_size=2", "test_sample=2"]
WHOLE = ["model.dropout=0.1", "model.train_embeddings=true", "model.shortlist=false"]


def trainer(base, lean, precision, steps):
    import transformers

    import stylekit

    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    config = transformers.AutoConfig.from_pretrained(base)
    if lean:
        config.update({key: 0.0 for key in config.to_dict() if "dropout" in key})
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(base, config=config)
    network.get_input_embeddings().requires_grad_(not lean)
    pairs = [
        dict(tokenizer(row.texts["toxic"], text_target=answer))
        for row in stylekit.datasets.get("paradetox")().load().train
        for answer in row.answers("neutral")
    ]
    tokens, times = [], []

    class Timed(transformers.Seq2SeqTrainer):
        def training_step(self, model, inputs, *rest):
            tokens.append(int((inputs["labels"] >= 0).sum()))
            return super().training_step(model, inputs, *rest)

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            times.append(time.perf_counter())

        on_step_end = on_step_begin

    settings = transformers.Seq2SeqTrainingArguments(
        "trainer",
        max_steps=steps,
        per_device_train_batch_size=PAIRS,
        train_sampling_strategy="group_by_length" if lean else "random",
        use_cpu=True,
        bf16=precision == "bf16",
        report_to="none",
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, network)
    Timed(network, settings, collator, pairs, callbacks=[Clock()]).train()
    print(sum(tokens) / (times[-1] - times[0]))


def measure(name, lean, precision, steps, work):
    """Our time includes a dev score, and the Trainer's only its steps."""
    (work / "recipe.toml").write_text(f'extends = ["paradetox", "models/{name}"]')
    settings = [*BRIEF, *([] if lean else WHOLE), f"train.max_steps={steps}", "train.device=cpu"]
    options = [x for each in [*settings, f"train.precision={precision}"] for x in ("--set", each)]
    ours = timed([*STYLEKIT, "run", "recipe.toml", "--out", "run", *options], work)
    training = metrics_of(work / "run")["training"]
    given = json.dumps([BASES[name], lean, precision, steps])
    theirs = timed([sys.executable, Path(__file__).resolve(), "--trainer", given], work)
    for folder in ("run", "trainer"):
        shutil.rmtree(work / folder)
    return {
        who: {"tokens_a_second": round(rate), "peak_gb": round(run.gigabytes, 2)}
        for who, rate, run in [
            ("stylekit", training["tokens"] / training["seconds"], ours),
            ("Seq2SeqTrainer", float(theirs.output.split()[-1]), theirs),
        ]
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for runs and figures")
    parser.add_argument("--models", nargs="+", choices=BASES, default=[*BASES])
    parser.add_argument("--precision", default="bf16" if machine()["native_bf16"] else "fp32")
    parser.add_argument("--steps", type=int, default=40)
    given = parser.parse_args()
    (work := given.work.resolve()).mkdir(parents=True, exist_ok=True)
    for name in given.models:
        for kind in ("lean", "whole"):
            figures = measure(name, kind == "lean", given.precision, given.steps, work)
            keep_under(f"{name}, {kind}, {given.precision}", figures, work / "fine_tuning.json")
            print(name, kind, figures)


if __name__ == "__main__":
    trainer(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--trainer"] else main()
