"""`judge_sample`."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import sets, succeeds, write

import stylekit

PLUGIN = """import numpy as np, stylekit
@stylekit.metrics.register("slow")
class Slow(stylekit.Metric):
    costly = True
    def statistics(self, task, outputs):
        assert len(outputs) == 25
        return np.array([float(output.split()[-1]) for output in outputs])
"""


def test_a_costly_metric_reads_the_same_sample_of_every_system():
    lines = [f"the line of number {n}" for n in range(60)]
    write("slow.py", PLUGIN), write("source", "\n".join(lines))
    settings = sets("plugins=slow.py", "judge_sample=25")
    succeeds(
        "score",
        "--source=source",
        "--output=source",
        "--metric=slow",
        "--metric=pinc",
        "--out=r",
        *settings,
    )
    sample = stylekit.Task(stylekit.Direction("a", "b"), lines, [()] * 60).sample_rows(25)
    result = stylekit.Result("r")
    assert result.scores["source-output"]["slow"] == pytest.approx(np.mean(sample))
    assert result.signatures["source-output"] == {
        "slow": "slow|sample:25",
        "pinc": "case:mixed|tok:words",
    }
    stored = json.loads(Path("r/statistics.json").read_text())["test"]["source-output"]["slow"]
    assert stored["sentences"] == [n if n in sample else None for n in range(60)]
    assert "sample:25" in succeeds("compare", "r")
