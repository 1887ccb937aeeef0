"""Runs OpenNMT-py and stylekit in turn on Carlson's KJV→ASV, and prints the ratios.

It takes about 20 minutes on two cores. Use a quiet machine. Each stage's figures are kept
in WORK/speed.json, and a stage that is there already is not run again.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import peer
from measure import HERE, STYLEKIT, keep, machine, median_run, metrics_of, timed
from safetensors import safe_open

TEXTS = """
import json, stylekit
corpus = stylekit.datasets.get("carlson")().load()
texts = {f"{a}.{b}": corpus.texts(a, b) for a in ("train", "test") for b in corpus.styles}
print(json.dumps(texts))
"""
MATRIX_RATE = """
import sys, torch
from torch.utils.benchmark import Timer
device, dtype = sys.argv[1], {"bf16": torch.bfloat16, "fp32": torch.float32}[sys.argv[2]]
shapes = [(2000, 256), (256, 8000), (2000, 8000)]
a, b, c = (torch.randn(*shape, device=device).to(dtype) for shape in shapes)
timer = Timer("torch.mm(a, b, out=c)", globals=globals(), num_threads=torch.get_num_threads())
print(2 * 2000 * 256 * 8000 / min(timer.blocked_autorange(min_run_time=2).times) / 1e9)
"""


def train(recipe, name, work, settings):
    for folder in ("cache", name):  # a whole job starts from nothing, and includes tagging
        shutil.rmtree(work / folder, ignore_errors=True)
    options = [part for setting in settings for part in ("--set", setting)]
    run = timed([*STYLEKIT, "run", recipe, "--out", name, *options], work)
    metrics = metrics_of(work / name)
    return run.figures() | {
        "steps": metrics["training"]["steps"],
        "tokens_a_second": round(metrics["training"]["tokens"] / metrics["training"]["seconds"]),
        "bleu": round(metrics["test"]["kjv-asv"]["bleu"]["score"], 2),
    }


def transfer(name, work, device, references, *options):
    command = [*STYLEKIT, "transfer", name, "test.txt", "--to", "asv", "--device", device]
    run = median_run([*command, *options], work)
    return run.figures() | {"bleu": peer.bleu(run.output.splitlines(), references)}


def matrix_use(run, tokens_a_second, work):
    """A weight of a layer costs 6 operations a token: 2 forwards and 4 backwards."""
    used = json.loads((run / "manifest.json").read_text())["machine"]
    used["precision"] = metrics_of(run)["training"]["precision"]
    with safe_open(run / "model.safetensors", "numpy") as file:
        names = [name for name in file.keys() if not name.startswith("embeddings")]  # noqa: SIM118
        weights = sum(file.get_tensor(name).size for name in names)
    rate = timed([sys.executable, "-c", MATRIX_RATE, used["device"], used["precision"]], work)
    return {
        "precision": used["precision"],
        "machine_gflops": round(float(rate.output)),
        "training_gflops": round(6 * weights * tokens_a_second / 1e9),
    }


def show(figures):
    theirs = figures["peer"]
    other = theirs["train"]["tokens_a_second"]
    for name, ours in figures.items():
        if rate := ours.get("tokens_a_second"):
            print(
                f"{name}: {rate:,} tokens a second, {rate / other:.2f} times the peer's {other:,}."
            )
    if use := figures.get("matrix use"):
        share = use["training_gflops"] / use["machine_gflops"]
        print(f"Its shape reaches {share:.0%} of {use['machine_gflops']} GFLOP/s.\n")
    print(f"{'':34}{'seconds':>9}{'peer':>9}{'ratio':>7}{'GB':>6}{'peer':>6}{'BLEU':>7}{'peer':>7}")
    for name, ours in figures.items():
        if "bleu" in ours:
            beam = "beam 5" if "beam 5" in name else "beam 1"
            against = theirs[beam if "beam" in name else "train"]
            print(
                f"{name:34}{ours['seconds']:9.1f}{against['seconds']:9.1f}"
                f"{against['seconds'] / ours['seconds']:7.2f}{ours['peak_gb']:6.2f}"
                f"{against['peak_gb']:6.2f}{ours['bleu']:7.2f}{theirs[beam]['bleu']:7.2f}"
            )
    print("The main job's BLEU is on its own edition of the verses, and the others on Carlson's.")
    print(f"One line takes {figures['start-up']['seconds']} s.")
    print(f"--help takes {figures['help']['seconds']} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for runs and figures")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32"])
    parser.add_argument("--peer", default="opennmt", choices=peer.TOOLKITS)
    parser.add_argument("--peers", type=Path, help="a folder for its environment; WORK if not")
    parser.add_argument("--steps", type=int, default=2400, help="of the peer and of its shape")
    parser.add_argument("--shape", action="store_true", help="also our model with the peer's sizes")
    given = parser.parse_args()
    work, device = given.work.resolve(), given.device
    work.mkdir(parents=True, exist_ok=True)
    file = work / "speed.json"
    asked = {"device": device, "precision": given.precision, "steps": given.steps}
    asked["peer"] = given.peer
    figures = (
        json.loads(file.read_text()) if file.exists() else {"machine": machine(), "asked": asked}
    )
    if figures["asked"] != asked:
        sys.exit(f"{file} has the figures for {figures['asked']}. Choose another folder.")

    def stage(name, measure, *arguments):
        if name not in figures:
            print(f"Measuring: {name}", file=sys.stderr)
            figures[name] = measure(*arguments)
            keep(figures, file)

    texts = json.loads(timed([sys.executable, "-c", TEXTS], work).output)
    (work / "test.txt").write_text("".join(f"{line}\n" for line in texts["test.kjv"]))
    python = peer.install(given.peer, (given.peers or work).absolute() / given.peer)
    toolkit = peer.TOOLKITS[given.peer]
    stage("peer", peer.measure, toolkit, python, texts, work, given.steps, device == "cuda")

    settings = [f"train.device={device}", f"train.precision={given.precision}"]
    stage("main job", train, "bible_kjv_asv", "main", work, settings)
    searches = {
        "beam 1": ["--beam", 1],
        "beam 5": ["--beam", 5],
        "beam 5, not pruned": ["--beam", 5, "--set", "search.prune=false"],
        "beam 1, int8": ["--beam", 1, "--precision", "int8"],
        "beam 5, int8": ["--beam", 5, "--precision", "int8"],
    }
    for name, options in searches.items():
        if device == "cpu" or "int8" not in name:
            stage(f"main, {name}", transfer, "main", work, device, texts["test.asv"], *options)
    if given.shape:
        recipe, shape = (
            HERE.resolve() / "peer_shape.toml",
            [*settings, f"train.max_steps={given.steps}"],
        )
        stage("peer shape", train, recipe, "shape", work, shape)
        stage(
            "peer shape, shortlist", train, recipe, "listed", work, [*shape, "model.shortlist=512"]
        )
        stage(
            "matrix use", matrix_use, work / "shape", figures["peer shape"]["tokens_a_second"], work
        )
        for name, options in [*searches.items()][:3]:
            stage(
                f"peer shape, {name}", transfer, "shape", work, device, texts["test.asv"], *options
            )
    (work / "one.txt").write_text(texts["test.kjv"][0])
    one = [*STYLEKIT, "transfer", "main", "one.txt", "--to", "asv", "--device", device]
    stage("start-up", lambda: median_run(one, work).figures())
    stage("help", lambda: median_run([*STYLEKIT, "--help"], work, repeats=9).figures())
    show(figures)


if __name__ == "__main__":
    main()
