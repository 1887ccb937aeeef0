"""What the benchmarks share: timing a whole process, and keeping the figures."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
STYLEKIT = [sys.executable, "-m", "stylekit"]


@dataclass
class Timed:
    seconds: float
    gigabytes: float  # peak resident memory
    output: str
    messages: str

    def figures(self):
        return {"seconds": round(self.seconds, 2), "peak_gb": round(self.gigabytes, 2)}


def timed(command, work, **environment):
    """Runs a command in the folder `work`, with stylekit's cache inside it."""
    environment = os.environ | {"STYLEKIT_CACHE": str(work / "cache")} | environment
    # A child's peak starts from its parent's, so the benchmarks themselves import no torch.
    with (work / "out").open("w+") as out, (work / "err").open("w+") as err:
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), cwd=work, env=environment, stdout=out, stderr=err
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
    messages = (work / "err").read_text()
    if child.returncode:
        sys.exit(f"{command} failed:\n{messages[-3000:]}")
    return Timed(seconds, usage.ru_maxrss * 1024 / 1e9, (work / "out").read_text(), messages)


def median_run(command, work, repeats=3, **environment):
    runs = [timed(command, work, **environment) for _ in range(repeats)]
    return sorted(runs, key=lambda run: run.seconds)[repeats // 2]


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def machine():
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    return {
        "processor": name[1] if name else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "threads": int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0))),
        "native_bf16": bool(re.search("avx512_bf16|amx_bf16", about)),
        "torch": version("torch"),
    }


def keep(figures, path):
    path.write_text(json.dumps(figures, indent=1, ensure_ascii=False) + "\n")


def keep_under(name, figures, path):
    """Beside those that the file has already."""
    before = json.loads(path.read_text()) if path.exists() else {}
    keep(before | {"machine": machine(), name: figures}, path)
