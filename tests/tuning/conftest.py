"""Ray's defaults reach beyond the machine, so tests start it only behind several guards."""

import http.server
import os
import tempfile
import threading
from functools import cache

import matplotlib
import psutil
import pytest
from forking import Python, leave_the_network, python
from helpers import write


@cache
def can_leave_the_network():
    """Whether this machine lets a process have a network of its own."""
    return python("-c", "", before=leave_the_network).returncode == 0


class Guarded:
    def __init__(self, environment):
        self.environment = environment

    def start(self, *arguments):
        """Starts `python ARGUMENTS`, with only loopback if the machine allows that."""
        before = leave_the_network if can_leave_the_network() else None
        return Python(*arguments, env=self.environment, before=before)

    def run(self, *arguments):
        with self.start(*arguments) as started:
            return started.wait()

    def survivors(self):
        """The processes that this test started, and that do not end within a minute."""
        home = self.environment["HOME"]
        everyone = psutil.process_iter(["environ"])
        own = [each for each in everyone if (each.info["environ"] or {}).get("HOME") == home]
        alive = psutil.wait_procs(own, timeout=60)[1]
        return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def guarded(tmp_path):
    write(tmp_path / "home/ray_bootstrap_config.yaml", "{}")  # Ray then asks no cloud about itself
    with (
        http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as usage,
        tempfile.TemporaryDirectory(dir="/tmp") as short,
    ):
        threading.Thread(target=usage.serve_forever, daemon=True).start()
        guard = Guarded(
            os.environ
            | {
                "HOME": str(tmp_path / "home"),
                "MPLCONFIGDIR": matplotlib.get_cachedir(),  # or each home would list the fonts anew
                "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{usage.server_port}",
                "RAY_TMPDIR": short,
                "RAY_worker_niceness": "0",
                "TAGGED": str(tmp_path / "tagged.txt"),
                "STYLEKIT_CACHE": str(tmp_path / "cache"),  # tests count what is tagged
            }
        )
        yield guard
        usage.shutdown()
        left = guard.survivors()
        for each in left:
            each.kill()
        assert left == []
