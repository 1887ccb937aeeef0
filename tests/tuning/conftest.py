"""Ray's defaults reach beyond the machine, so tests start it only behind several guards."""

import http.server
import os
import subprocess
import tempfile
import threading
from contextlib import suppress

import psutil
import pytest
from helpers import write

NO_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


class Guarded:
    def __init__(self, environment):
        self.environment, self.prefix = environment, []
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([*NO_NETWORK, "true"], check=True, capture_output=True)
            self.prefix = NO_NETWORK

    def start(self, *command, **options):
        command = [*self.prefix, *map(str, command)]
        return subprocess.Popen(command, env=self.environment, text=True, **options)

    def run(self, *command):
        with self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                out, err = process.communicate(timeout=400)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, out, err)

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
