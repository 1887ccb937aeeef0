"""What `gpu.py` measures. Each case takes a `Bench`, and returns its figures."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import random_models
import torch
import transformers
from measure import HERE, metrics_of

import stylekit
from stylekit.api.recipes import recipe_of
from stylekit.experiments.experiment import Experiment
from stylekit.hardware import repeatable
from stylekit.neural.decoding.search import SLACK
from stylekit.runs.folder import RunFolder
from stylekit_plugins.systems import generation

ANSWER_TOKENS = 32  # of a chat model, which on random weights never ends its turn
BATCH = 64  # sentences that are rewritten at a time
PAIRS = 16  # in a batch of transformers' trainer, which is the mean of our recipes' on these verses


@dataclass
class Bench:
    """Where the cases work, and how much they do. `tiny` is for trying the benchmark itself."""

    work: Path
    device: str
    tiny: bool

    @property
    def steps(self):
        return 2 if self.tiny else 150

    @cached_property
    def corpus(self):
        return stylekit.datasets.get("bible")().load()

    @property
    def verses(self):
        return self.corpus.texts("test", "kjv")[: 2 if self.tiny else 256]

    def model(self, name):
        return str(self.work / "models" / name)

    def recipe(self, parents=(), **tables):
        """A recipe on the Bible, in one direction, with next to nothing to score."""
        train = {"device": self.device, "directions": ["kjv-asv"], "dev_size": 2}
        recipe = {"extends": [*parents], "dataset": "bible", "test_sample": 2, "baselines": []}
        if self.tiny:
            few = self.corpus.train[:40]
            files = {style: str(self.work / f"{style}.txt") for style in self.corpus.styles}
            for style, file in files.items():
                Path(file).write_text("\n".join(row.texts[style] for row in few))
            recipe["dataset"] = {"name": "aligned", "train": files}
        return (
            recipe | {"metrics": {"bleu": {}}} | tables | {"train": train | tables.get("train", {})}
        )

    def network_recipe(self, parents, **tables):
        train = {"max_steps": self.steps, "dev_steps": self.steps}
        # Random weights loop, and a rewrite that is refused for that could not be counted.
        search = {"dial_size": False, "allow_loops": True, "max_length_ratio": 1.5}
        return self.recipe(parents, train=train, search=search | {"batch_size": BATCH}, **tables)

    def rate(self, rewrite):
        """Time `rewrite(verses)`. Random weights write too much or too little, so count words."""
        rewrite(self.verses[:2])
        started = time.perf_counter()
        words = sum(len(re.findall(r"\w+|\S", output)) for output in rewrite(self.verses))
        return round(words / (time.perf_counter() - started))


def make_models(bench):
    texts = [
        text
        for row in bench.corpus.train[:: 50 if bench.tiny else 1]
        for text in row.texts.values()
    ]
    random_models.save_all(bench.work / "models", texts, bench.device, bench.tiny)
    return {}


def cuda_tests(bench):
    tests = HERE.parent / "training/test_cuda.py"
    subprocess.run([sys.executable, "-m", "pytest", tests, "-pno:cacheprovider"], check=True)
    return {}


def main_job(bench):
    """The README's recipe, from start to finish, and then its rewriting of the test verses."""
    recipe = {"extends": "bible_kjv_asv", "train": {"device": bench.device}}
    folder = bench.work / "main"
    started = time.perf_counter()
    stylekit.run(bench.network_recipe(["bible_kjv_asv"]) if bench.tiny else recipe, folder)
    figures = {"run_seconds": round(time.perf_counter() - started, 1)}
    figures["bleu"] = round(metrics_of(folder)["test"]["kjv-asv"]["bleu"]["score"], 2)
    return figures | _speeds(bench, folder)


def network(bench, name, parents, base=None, **model):
    """Train one of the shipped models briefly, and rewrite with it."""
    model |= {"base": bench.model(base)} if base else {}
    stylekit.run(bench.network_recipe(parents, model=model), bench.work / name)
    return _speeds(bench, bench.work / name)


def _speeds(bench, folder):
    training = metrics_of(folder)["training"]
    figures = {}
    if training["tokens"]:
        figures["tokens_trained_a_second"] = round(training["tokens"] / training["seconds"])
    model = stylekit.load(folder, device=bench.device)
    for beam in (1, 4):
        figures[f"words_a_second_beam_{beam}"] = bench.rate(
            partial(model.transfer, to="asv", beam=beam)
        )
    return figures


def transformers_own(bench, base):
    """`Seq2SeqTrainer` and `generate`, with our recipes' savings as far as they have them."""
    torch.backends.cuda.enable_cudnn_sdp(False)  # as stylekit does
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.model(base))
    config = transformers.AutoConfig.from_pretrained(bench.model(base))
    config.update({key: 0.0 for key in config.to_dict() if "dropout" in key})
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(bench.model(base), config=config)
    model.get_input_embeddings().requires_grad_(False)
    rows = bench.corpus.train[:: len(bench.corpus.train) // (PAIRS * bench.steps)]
    pairs = [dict(tokenizer(row.texts["kjv"], text_target=row.texts["asv"])) for row in rows]
    arguments = transformers.Seq2SeqTrainingArguments(
        str(bench.work / f"trainer-{base}"),
        num_train_epochs=1,
        per_device_train_batch_size=PAIRS,
        learning_rate=1e-4,
        use_cpu=bench.device == "cpu",
        bf16=bench.device != "cpu",
        save_strategy="no",
        report_to="none",
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trained = transformers.Seq2SeqTrainer(model, arguments, collator, pairs).train()
    tokens = sum(len(pair["labels"]) for pair in pairs)
    figures = {"tokens_trained_a_second": round(tokens / trained.metrics["train_runtime"])}

    # Our own run's weights, so that both write much the same.
    stylekit.export(bench.work / base, bench.work / f"plain-{base}", to="asv")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(bench.work / f"plain-{base}")
    model.to(bench.device).generation_config.bad_words_ids = None  # which would slow it

    def generate(verses, beam):
        verses = sorted(verses, key=len)
        for first in range(0, len(verses), BATCH):
            given = tokenizer(verses[first : first + BATCH], padding=True, return_tensors="pt")
            longest = int(1.5 * given["input_ids"].size(1)) + SLACK
            ids = model.generate(**given.to(bench.device), num_beams=beam, max_length=longest)
            yield from tokenizer.batch_decode(ids, skip_special_tokens=True)

    for beam in (1, 4):
        figures[f"words_a_second_beam_{beam}"] = bench.rate(lambda v, b=beam: [*generate(v, b)])
    return figures


def chat(bench, shares_prefix):
    """A teacher with eight demonstrations. Without its shared prefix it calls `generate`."""
    os.environ["STYLEKIT_CACHE"] = str(bench.work / f"answers-{shares_prefix}")  # none are known
    if not shares_prefix:
        generation.can_share_prefix = lambda *_: False
    system = stylekit.systems.get("chat")(
        stylekit.Context(device=bench.device),
        base=Path(bench.model("SmolLM2-1.7B")),
        max_tokens=ANSWER_TOKENS,
        batch_size=32,
        prompt="{text}",
        system_prompt=" ".join(bench.corpus.texts("dev", "asv")[:8]),
    )
    system.rewrite(bench.corpus.texts("dev", "kjv")[:2], stylekit.Style("asv"))
    started = time.perf_counter()
    system.rewrite(bench.verses, stylekit.Style("asv"))
    return {"sentences_a_second": round(len(bench.verses) / (time.perf_counter() - started), 1)}


def system(bench, name, options):
    """Train a system that has a trainer of its own, or several stages."""
    stylekit.run(bench.recipe(system={"name": name} | options(bench)), bench.work / name)
    return {"training_seconds": round(metrics_of(bench.work / name)["training"]["seconds"], 1)}


def edit_options(bench):
    return {"base": bench.model("roberta-base"), "steps": bench.steps}


def lora_options(bench):
    options = {"base": bench.model("SmolLM2-1.7B"), "lora": 8, "steps": min(bench.steps, 30)}
    return options | {"max_tokens": ANSWER_TOKENS, "prompt": "{text}", "system_prompt": "Rewrite."}


def distil_options(bench):
    student = {"extends": "models/t5", "model": {"base": bench.model("t5-small")}}
    student["train"] = {"max_steps": min(bench.steps, 30)}
    teacher = {"name": "run", "folder": str(bench.work / "main")}
    return {"teacher": teacher, "student": student, "size": len(bench.verses)}


def preference_options(bench):
    start = {"name": "run", "folder": str(bench.work / "main")}
    return {
        "start": start,
        "rewards": ["chrf"],
        "margin": 0,
        "rounds": 1,
        "size": len(bench.verses),
    }


def profile(bench, name, parents, base=None):
    """Write where sixteen steps spend their time, after sixteen to warm up."""
    tables = {"model": {"base": bench.model(base)}} if base else {}
    config = recipe_of(bench.network_recipe(parents, **tables)).resolve()
    experiment = Experiment(config, config.load_corpus(), RunFolder(bench.work / "profiled"))
    trainer = experiment.system.build_trainer(experiment.corpus, experiment.training)
    steps = min(bench.steps, 16)
    with repeatable(threads=None):
        for step in range(1, steps + 1):
            trainer.train_step(step)
        with torch.profiler.profile() as profiler:
            for step in range(steps + 1, 2 * steps + 1):
                trainer.train_step(step)
    events = profiler.key_averages()
    orders = ("self_cpu_time_total", "self_device_time_total")
    tables = [events.table(order, row_limit=25, max_name_column_width=50) for order in orders]
    (bench.work / f"profile-{name}.txt").write_text("\n".join(tables))
    return {}


def _network(name, *parents, **model):
    return {name: partial(network, name=name, parents=parents, **model)}


# A case may use the run of one before it.
CASES = {
    "random weights": make_models,
    "CUDA tests": cuda_tests,
    "main job": main_job,
    **_network("t5-small", "models/t5", base="t5-small"),
    "t5-small, by transformers": partial(transformers_own, base="t5-small"),
    **_network("bart-base", "models/bart", base="bart-base"),
    "bart-base, by transformers": partial(transformers_own, base="bart-base"),
    **_network("bart-base with LoRA", "models/bart", base="bart-base", lora=8),
    **_network("t5-small, frozen", "models/frozen", base="t5-small"),
    **_network("transformer", "models/lstm", "models/transformer"),
    **_network("policy gradient", "ablations/with_policy_gradient"),
    **_network("ce_s2s", "paper/base/ce_s2s"),
    **_network("style_embedding", "paper/yelp_style_embedding"),
    **_network("delete_refill", "models/delete_refill"),
    **_network("prompted", "models/prompted", base="gpt2"),
    "chat": partial(chat, shares_prefix=True),
    "chat, by transformers": partial(chat, shares_prefix=False),
    "chat with LoRA": partial(system, name="chat", options=lora_options),
    "edit": partial(system, name="edit", options=edit_options),
    "distil": partial(system, name="distil", options=distil_options),
    "preference": partial(system, name="preference", options=preference_options),
    "profile of the main job": partial(profile, name="main", parents=["bible_kjv_asv"]),
    "profile of bart-base": partial(
        profile, name="bart", parents=["models/bart"], base="bart-base"
    ),
}
