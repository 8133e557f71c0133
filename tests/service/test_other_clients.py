"""Clients of other makers, and the habits of load balancers."""

import http.client
import json
import socket
import subprocess
import time

import pytest
from support import program

import sparsebandits as sb

CALL = {"context": {"age": 3}, "arms": [{"arm": 7, "features": {"price": 1}}]}
FETCH = """
const post = async (path, body) => (await fetch(process.argv[1] + path, {
  method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)})).json();
(async () => {
  const decision = await post("/v1/decide", JSON.parse(process.argv[2]));
  const {status} = await post("/v1/reward", {id: decision.id, reward: 1});
  const health = await fetch(process.argv[1] + "/health", {method: "HEAD"});
  console.log(JSON.stringify([decision.arm, status, health.status]));
})();
"""


@pytest.fixture
def served(serve):
    """A lost body would get the default arm."""
    return serve({"arms": ["default"], "policy": "linucb", "expire_after": {"hours": 1}})


def test_curl_in_each_of_its_ways(served):
    def curl(path, *options):
        return subprocess.check_output([program("curl"), "-sf", "--noproxy", "*", *options, served.url + path])

    for way in (
        [],
        ["--http2"],
        ["--http1.0"],
        ["--http2", "-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue"],
    ):
        options = [*way, "-H", "Content-Type: application/json", "-d"]
        decision = json.loads(curl("/v1/decide", *options, json.dumps(CALL)))
        assert (decision["arm"], decision["probabilities"]) == (7, [{"arm": 7, "probability": 1}])
        assert curl("/v1/reward", *options, json.dumps({"id": decision["id"], "reward": 1})) == b'{"status":"applied"}'
    assert curl("/health", "--head").startswith(b"HTTP/1.1 200")
    assert json.loads(curl("/v1/backup", "-X", "POST", "--oauth2-bearer", served.key))["name"].startswith("agent-")


def test_nodes_fetch(served):
    shown = subprocess.check_output([program("node"), "-e", FETCH, served.url, json.dumps(CALL)])
    assert json.loads(shown) == [7, "applied", 200]


def test_an_offer_to_upgrade_whose_body_comes_later_as_javas_does(served):
    body = json.dumps(CALL).encode()
    head = (
        "POST /v1/decide HTTP/1.1\r\nConnection: Upgrade, HTTP2-Settings\r\nHost: localhost\r\nUpgrade: h2c\r\n"
        f"HTTP2-Settings: AAEAAEAAAAIAAAAB\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", served.port), 60) as connection:
        for pause in (0.05, 0, 0.05):
            connection.sendall(head.encode())
            time.sleep(pause)
            connection.sendall(body)
            (reply := http.client.HTTPResponse(connection)).begin()
            assert json.loads(reply.read())["arm"] == 7


def test_an_idle_connection_outlasts_a_load_balancers_minute(tmp_path, monkeypatch):
    configs = []
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: configs.append(server.config))
    sb.serve(tmp_path / "a.db", {"policy": "uniform"}, port=0)
    assert configs[0].timeout_keep_alive > 60
