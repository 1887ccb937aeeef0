"""Keeps the figures of finished runs in one small file. The first run is the others' baseline.

The scores are those of `stylekit compare`, which takes runs that differ only by seed as one system.
"""

import argparse
import csv
import io
import json
import subprocess
import tomllib
from pathlib import Path
from statistics import fmean

import sacrebleu
from measure import STYLEKIT, keep, machine, metrics_of

EXAMPLES = 4
COLUMNS = (
    "direction",
    "system",
    "metric",
    "score",
    "spread",
    "low",
    "high",
    "baseline",
    "p",
    "signature",
)


def lines(run, directions, role=""):
    files = (run / f"outputs/test.{direction}{role}.txt" for direction in directions)
    return [line for file in files for line in file.read_text().splitlines()]


def curves(run):
    """Dev scores and statistics by step, which say whether it was still learning."""
    found, statistics, log = {}, {}, run / "log.jsonl"
    for line in map(json.loads, log.read_text().splitlines() if log.exists() else ()):
        statistics = line.get("statistics", statistics)
        if "dev" in line:
            found[line["step"]] = {k: round(v, 3) for k, v in (line["dev"] | statistics).items()}
    return found


def lengths(run, directions):
    """How often an output runs on or only copies, and BLEU with each cut as the protocol cuts.

    With references that is for the first direction. Without, it is against every source.
    """
    most = tomllib.loads((run / "recipe.toml").read_text())["dataset"].get("max_words")
    paired = (run / f"outputs/test.{directions[0]}.reference0.txt").exists()
    directions = directions[:1] if paired else directions
    outputs, sources = lines(run, directions), lines(run, directions, ".source")
    long = (len(o.split()) > 2 * len(s.split()) for o, s in zip(outputs, sources, strict=True))
    facts = {"over_twice_the_source": round(100 * fmean(long), 1)}
    same = (o.lower() == s.lower() for o, s in zip(outputs, sources, strict=True))
    facts["unchanged"] = round(100 * fmean(same), 1)
    if most:
        cut = [" ".join(output.split()[:most]) for output in outputs]
        wanted = lines(run, directions, ".reference0") if paired else sources
        bleu = sacrebleu.corpus_bleu(cut, [wanted], tokenize="none", lowercase=True, force=True)
        facts["bleu_when_cut"] = round(bleu.score, 2)
    return facts


def heeds_style(run, direction, styles):
    """The percentage of the first direction's sources whose rewrite depends on the style asked."""
    sources = run / f"outputs/test.{direction}.source.txt"
    commands = ([*STYLEKIT, "transfer", run, sources, "--to", style] for style in styles)
    outputs = [subprocess.check_output(command).splitlines() for command in commands]
    return round(100 * fmean(len(set(each)) > 1 for each in zip(*outputs, strict=True)), 1)


def about(run, heeding):
    metrics, manifest = metrics_of(run), json.loads((run / "manifest.json").read_text())
    directions = [name for name in metrics["test"] if name != "all"]
    facts = manifest["machine"] | metrics["training"] | {"curves": curves(run)}
    facts |= lengths(run, directions)
    if heeding:
        facts["heeds_style"] = heeds_style(run, directions[0], manifest["styles"])
    pairs = list(zip(*(lines(run, directions[:1], r) for r in (".source", "")), strict=True))
    examples = pairs[len(pairs) // EXAMPLES // 2 :: len(pairs) // EXAMPLES][:EXAMPLES]
    seed = "" if manifest["seed"] == 1 else f", seed {manifest['seed']}"
    return manifest["name"] + seed, facts | {"examples": examples}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("runs", type=Path, metavar="RUN", nargs="+")
    parser.add_argument("--heeding", action="store_true", help=heeds_style.__doc__)
    parser.add_argument("--beside", type=Path, nargs="+", default=[], help="results of `score`")
    parser.add_argument("--baseline", type=Path, help="another result than the first")
    given = parser.parse_args()
    results = given.runs + given.beside
    baseline = ["--baseline", given.baseline or results[0]] if results[1:] else []
    command = [*STYLEKIT, "compare", *results, *baseline, "--format", "csv"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [{k: row[k] for k in COLUMNS if row[k]} for row in csv.DictReader(io.StringIO(table))]
    runs = dict(about(run, given.heeding) for run in given.runs)
    if len(runs) < len(given.runs):
        parser.error("Two runs have one name and seed. Give one of them after --beside.")
    keep({"machine": machine(), "runs": runs, "scores": rows}, given.file)


if __name__ == "__main__":
    main()
