"""`cytoarchive serve`, as a process of its own on a free port."""

import re
import subprocess
import sys
import tempfile
import time

import httpx


class Served:
    def __init__(self, archive, *options):
        words = [sys.executable, "-m", "cytoarchive", "serve", archive, "--port", 0, *options]
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            map(str, words), stdout=subprocess.PIPE, stderr=self._log, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.log
        self.url, self.token = self.address.split("/?token=")
        self.http = self.client(self.token)
        self.http.get("/health").raise_for_status()

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    @property
    def viewer_token(self):
        return re.search(r"viewers: \S+token=(\S+)", self.log)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result
