import contextlib
import http.client
import json
import os
import subprocess

import pytest
from support import COMMAND

import sparsebandits as sb


class Served:
    """The real command, on a free port of this machine."""

    def __init__(self, folder, settings, *options, key=None, port=0):
        (folder / "agent.json").write_text(json.dumps(settings))
        self.path = folder / "agent.db"
        arguments = ["serve", self.path, "--settings", folder / "agent.json", "--port", port, *options]
        environment = os.environ | {"SPARSEBANDITS_KEY": key or ""}
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True, env=environment
        )
        while "Serving on" not in (line := self.process.stderr.readline()):
            assert line, "it did not start"
        self.url = line.split()[-1]
        self.key = key or (folder / "agent.db.key").read_text().strip()
        self.port, self.remote = int(self.url.rpartition(":")[2]), sb.connect(self.url, self.key, timeout=60)

    def call(self, path, body=None, **headers):
        """The status, and the reply as JSON if it is that."""
        given = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        data = json.dumps(body) if isinstance(body, dict | list) else body
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, data, given)
            reply = connection.getresponse()
            text = reply.read().decode()
        return reply.status, json.loads(text) if reply.getheader("content-type") == "application/json" else text

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Served(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for served in started:
        if served.process.returncode is None:
            served.kill()
