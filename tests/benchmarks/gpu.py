"""Trains and rewrites with every kind of model and system on a GPU, in about ten minutes.

    python tests/benchmarks/gpu.py WORK
    python tests/benchmarks/gpu.py WORK --device cpu --tiny   # only to try the benchmark itself

It needs no network, since the pretrained models have random weights of their real shapes. Speeds
and peak memory go to WORK/gpu.json, beside each case's log and two profiles. Each case has a
process of its own, so the others go on after one fails.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import torch
from gpu_cases import CASES, Bench
from measure import keep, machine

from stylekit.process_settings import keep_freed_memory


def measured(name, bench):
    """Run one case in this process, with its messages in a log."""
    with (bench.work / f"{name}.log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    keep_freed_memory()  # as the command does. transformers has it too.
    figures = CASES[name](bench)
    if bench.device != "cpu":
        figures["peak_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 2)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a new folder")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--tiny", action="store_true", help="tiny models, and two steps of each")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES], metavar="CASE")
    given = parser.parse_args()
    bench = Bench(given.work.resolve(), given.device, given.tiny)
    bench.work.mkdir(parents=True, exist_ok=True)
    os.environ["STYLEKIT_CACHE"] = str(bench.work / "cache")
    # The cases are forked from a process that has done the slow imports, and has not touched CUDA.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "transformers.trainer", "peft", "torch._dynamo"])
    gpu = torch.cuda.get_device_name() if given.device == "cuda" else None
    results = {"machine": machine() | {"gpu": gpu, "transformers": version("transformers")}}
    for name in given.cases:
        started = time.perf_counter()
        try:
            with ProcessPoolExecutor(1, context) as process:
                results[name] = process.submit(measured, name, bench).result()
        except Exception as error:
            results[name] = {"failed": f"{type(error).__name__}: {error}"}
            with (bench.work / f"{name}.log").open("a") as log:
                print(error.__cause__, file=log)  # its traceback
        results[name]["seconds"] = round(time.perf_counter() - started, 1)
        print(name, results[name], flush=True)
        keep(results, bench.work / "gpu.json")
    sys.exit(any("failed" in figures for figures in results.values()))


if __name__ == "__main__":
    main()
