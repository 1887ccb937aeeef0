"""What the command sets for its own process."""

import os
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP has this setting")
def test_idle_threads_do_not_spin():
    environment = os.environ | {"OMP_DISPLAY_ENV": "VERBOSE"}  # it is printed as torch is loaded
    command = [sys.executable, "-m", "stylekit", "list", "adjuster", "vector"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "GOMP_SPINCOUNT = '300'" in done.stderr
