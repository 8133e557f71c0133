"""The service as its callers meet it: our client, and clients that we did not write."""

import base64
import dataclasses
import datetime as dt
import os
import re
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, command, drive, in_browser, patient

import sparsebandits as sb

HOSTILE = '<script>document.title="x"</script>\n"\\}'


def facts(decisions):
    return [dataclasses.replace(decision, id="") for decision in decisions]


def test_a_remote_agent_decides_just_as_a_local_one(serve):
    settings = {"arms": ["a", 7, "7"], "seed": 0, "explore": 0.1}
    served, rows, made = serve(settings), np.random.default_rng(0).normal(size=(3, 2)), []
    inputs = [
        ({"x": np.float32(2), "at": dt.date(2025, 1, 2), "tags": {"b", "a"}, "who": {"age": None}}, None),
        (pd.Series({"x": 1.0, "y": float("nan")}), {7, "a"}),
        (pd.DataFrame({"x": [3]}), {7: {"price": 1}, "7": {"price": 2.5}}),
        (None, pd.DataFrame(rows, columns=["price", "size"])),
        (rows[0], rows),
        (None, pd.DataFrame({"price": [1, 2]}, index=[7, "a"])),
    ]
    for agent in (served.remote, sb.Agent(**settings)):
        found = drive(agent, 0, 30)
        agent.configure(explore=0.3, expire_after=dt.timedelta(hours=1))
        for context, arms in inputs:
            page = [agent.decide(context, arms), *agent.rank(context, arms, top=2)]
            found += [facts(page), [agent.reward(d.id, np.int64(d.slot)) for d in page * 2]]
            found += [agent.predict(context, arms), agent.explain(context, arms)]
        made.append([*found, agent.relevance()])
    assert made[0] == made[1]
    with pytest.raises(sb.InputError, match="issued no decision"):
        served.remote.reward("nobody", 1)
    assert served.remote.prune(dt.datetime.now()) == 48 and served.remote.status()["decisions"] == 48


@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_features_are_bought_through_the_service(serve, tmp_path, policy):
    (tmp_path / "prices.csv").write_text("feature,cost\nx,2\nnoise,2\ncolour,2\n")
    remote = serve({"arms": ["a", "b"], "policy": policy, "costs": "prices.csv", "budget": 2, "seed": 0}).remote
    for step in range(120):
        (context, right), asked = patient(step), []
        decision = remote.decide(read=lambda name, c=context, a=asked: a.append(name) or c[name])
        assert list(decision.read) == asked and decision.cost == 2 * len(asked) <= 2
        remote.reward(decision.id, decision.arm == right)
    assert next(iter(remote.relevance())) == "x"
    with pytest.raises(ZeroDivisionError):
        remote.rank(read=lambda name: 1 / 0)
    assert remote.status()["decisions"] == 120
    remote.configure(costs=tmp_path / "prices.csv", budget=1)
    assert remote.decide(request=remote.request()).cost == 0


def test_numbered_features_can_be_named_in_json(serve):
    served = serve({"arms": [0, 1], "features": 3, "budget": 3, "policy": "linucb"})
    for step in range(20):
        decision = served.remote.decide(read=lambda name, step=step: step % 2 * name)
        served.remote.reward(decision.id, step % 2)
    assert served.remote.explain({2: 2})[0][2] > 0 and set(served.remote.relevance()) == {0, 1, 2}


def test_batches_through_the_service_are_those_of_a_local_agent(serve):
    settings = {"arms": ["a", 7], "seed": 0, "explore": 0.3}
    frame = pd.DataFrame({"send": range(60), "who": "x", "age": np.linspace(20, 80, 60), "day": dt.date(2025, 1, 2)})
    found = []
    for agent in (serve(settings).remote, sb.Agent(**settings)):
        sends = agent.decide_many(frame, id="send", unit="who")
        statuses = agent.reward_many([*sends.ids, 0], [*(frame["age"] > 50), 1])
        later = agent.decide_many(frame[["age"]][:2], [["a"], [7, "a"]])
        found.append((list(sends), statuses, facts(later), agent.decide(id=3), agent.reward_many(later, 0)))
    assert found[0] == found[1] and found[0][1] == ["applied"] * 60 + ["conflict"]


def test_mistakes_and_limits_get_a_4xx_and_change_nothing(serve):
    served = serve({"arms": ["a"], "policy": "linucb"}, "--max-features", 20, "--max-arms", 5)
    for step in range(20):
        assert served.call("/v1/decide", {"context": {f"name {step}": 1}, "arms": [step % 5]})[0] == 200
    for path, body, status, message in (
        ("decide", {"contxt": {}}, 400, 'mean "context"'),
        ("decide", "{", 400, "not valid JSON"),
        ("decide", "", 400, "no body"),
        ("backup", {"path": "elsewhere.db"}, 400, 'Unknown key "path"'),
        ("decide", [], 400, "JSON object"),
        ("decide", '{"context":{"x":"\\ud800"}}', 400, "not valid JSON"),
        ("decide", "[" * 100_000, 400, "nests"),
        ("decide", '{"context":' + '{"a":' * 20 + "1" + "}" * 21, 400, "nested"),
        ("decide_many", {"rows": {"x": 1}}, 400, "list of contexts"),
        ("decide_many", {"rows": [{"name 0": 1}, {"name 0": [1, 2, 3]}]}, 400, "feature names"),
        ("decide_many", {"rows": [{}, {}], "arms": [["a"], ["b"]]}, 400, "by name alone"),
        ("reward_many", {"ids": ["x"], "rewards": 1}, 400, "no decision with the id"),
        ("decide", {"context": {"name 0": "x" * 2**20}}, 413, "too large"),
        ("decide", iter([b" " * 2**19] * 2 + [b"{}"]), 413, "too large"),
        ("decide", {"context": {"one more": 1}}, 400, "feature names"),
        ("decide", {"context": {"name 0": [1, 2, 3]}}, 400, "feature names"),
        ("decide", {"context": [1, 2]}, 400, "feature names"),
        ("decide", {"arms": ["b"]}, 400, "by name alone"),
        ("decide", {"arms": {"b" * 300: {}}}, 400, "characters in a name"),
        ("predict", {"arms": list(range(6))}, 400, "Too many arms"),
        ("decide", {"arms": [{"arm": 1, "price": 2}]}, 400, "each arm with features"),
        ("decide", {"arms": [{"arm": 1, "features": {}}] * 2}, 400, "twice"),
        ("reward", {"id": "x"}, 400, 'needs "reward"'),
        ("reward", {"id": "x", "reward": "1"}, 400, "finite number"),
        ("configure", {"costs": str(served.path), "budget": 1}, 400, "must map"),
        ("configure", {"policy": "auto"}, 400, "cannot be changed"),
        ("configure", {"expire_after": {"days": 1e300}}, 400, "too long"),
        ("configure", {"expire_after": "2h"}, 400, '{"hours": 2}'),
        ("prune", {"before": {}}, 400, "length of time"),
        ("prune", {"before": {"months": 3}}, 400, "days, hours"),
        ("decide", None, 405, "Not Allowed"),
        ("nothing", {}, 404, "Not Found"),
    ):
        found, reply = served.call(f"/v1/{path}", body, Authorization=f"Bearer {served.key}")
        assert (found, message in reply["error"]) == (status, True), (body, reply)
    assert served.call("/v1/decide", {"context": {"name 3": 1}, "arms": [1]})[0] == 200
    assert served.call("/v1/status")[1]["decisions"] == 21


def test_with_no_key_a_web_page_cannot_drive_it(serve, tmp_path):
    served = serve({"arms": ["a"], "policy": "uniform"})
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"):
        assert served.call("/v1/decide", {}, Content_Type=kind)[0] == 415
    for host in ("shop.example", "localhost.shop.example", "127.0.0.1.shop.example:80", "shop.example@localhost"):
        assert served.call("/v1/decide", {}, Host=host)[0] == served.call("/", Host=host)[0] == 403
    for host in ("localhost:1", "[::1]:8080", "127.0.0.1"):
        assert served.call("/v1/decide", {}, Host=host, Content_Type="application/json; charset=utf-8")[0] == 200
    for options, message in ((["--host", "0.0.0.0"], "needs a key"), (["--port", served.port], "Cannot listen")):
        run = command("serve", tmp_path / "other.db", *options, env=os.environ | {"SPARSEBANDITS_KEY": ""})
        assert run.returncode == 2 and message in run.stderr and not (tmp_path / "other.db").exists()


def test_what_deletes_copies_or_reconfigures_needs_the_key_beside_the_database(serve, tmp_path):
    served, file = serve({"arms": ["a"], "policy": "uniform"}), tmp_path / "agent.db.key"
    stranger = sb.connect(served.url)
    stranger.reward(stranger.decide().id, 1)
    for path, body in (("prune", {"before": {"seconds": 0}}), ("configure", {"explore": 1}), ("backup", {})):
        for wrong in ("", "Bearer ", "Bearer guess", "Basic Og=="):
            status, reply = served.call(f"/v1/{path}", body, Authorization=wrong)
            assert (status, ".key file" in reply["error"]) == (401, True)
        assert served.call("/openapi.json")[1]["paths"][f"/v1/{path}"]["post"]["security"]
    assert len(sb.Agent.load(served.path).log()) == 1 and not (tmp_path / "agent.db.backups").exists()
    assert served.remote.prune(dt.timedelta(0)) == 1 and file.stat().st_mode & 0o777 == 0o600

    served.kill()
    (again := serve({})).kill()
    file.chmod(0o644)
    assert again.key == served.key != serve({}).key and file.stat().st_mode & 0o777 == 0o600


def test_with_a_key_all_but_health_need_it_and_it_is_never_shown(serve):
    served = serve({"arms": ["a"], "policy": "uniform"}, key="s3cret:é")
    basic = "Basic " + base64.b64encode("anyone:s3cret:é".encode()).decode()
    for path in ("/", "/metrics", "/openapi.json", "/v1/status"):
        assert {served.call(path, Authorization=wrong)[0] for wrong in ("", "Bearer s3cret", "Basic !", basic[6:])} == {
            401
        }
        assert served.call(path, Authorization=basic)[0] == 200
    assert served.call("/health")[0] == 200 and served.remote.decide().arm == "a"
    with pytest.raises(sb.InputError, match="key"):
        sb.connect(served.url, "wrong").decide()
    served.process.terminate()
    assert "s3cret" not in served.process.communicate()[1] + repr(served.remote)


def test_without_the_extra_one_line_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(sb.InputError, match=r'^[^\n]*pip install ".\[serve\]"$'):
        sb.serve(tmp_path / "a.db")


def test_users_text_stays_text_in_the_page_and_the_metrics(serve, tmp_path):
    served = serve({"arms": [HOSTILE, 7, "7"], "policy": "linucb"})
    for step in range(9):
        served.remote.reward(served.remote.decide({HOSTILE: step}).id, step)
    samples = [s for family in text_string_to_metric_families(served.call("/metrics")[1]) for s in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(values) == len(samples) and values["sparsebandits_calls_total", "/v1/decide", "200"] == 9
    assert ("sparsebandits_relevance", HOSTILE.replace("\n", "\\n")) in values
    page = served.call("/")[1]
    assert "<script" not in page and "http" not in page and "9 decisions: 9 rewarded" in page


def test_a_browser_shows_the_page_and_runs_nothing_from_it(serve, tmp_path):
    served = serve({"arms": [HOSTILE], "policy": "linucb"})
    served.remote.reward(served.remote.decide().id, 1)
    shown = in_browser(served.url, tmp_path)
    assert "<title>The agent agent.db</title>" in shown and "<polyline" in shown and "&lt;script&gt;" in shown


def test_the_manual_leads_from_curl_to_a_rewarded_decision(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    page = (ROOT / "docs" / "service.md").read_text().replace("8080", str(port))
    samples = dict(re.findall(r"^```(\w+)\n(.*?)^```", page, re.S | re.M))
    (tmp_path / "agent.toml").write_text(samples["toml"])
    script = samples["console"].replace(" &\n", f" --port {port} &\n") + "echo; wait"
    given = os.environ | {
        "PATH": f"{sys.exec_prefix}/bin:{os.environ['PATH']}",
        "no_proxy": "*",
        "SPARSEBANDITS_KEY": "",
    }
    options = {"cwd": tmp_path, "env": given, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(["timeout", "90", "sh", "-c", script], **options) as shell:
        try:
            assert shell.stdout.readline().strip().endswith('{"status":"applied"}')
            exec(samples["python"], {})
        finally:
            os.killpg(shell.pid, signal.SIGTERM)
    assert sb.inspect(tmp_path / "agent.db").rewarded == 2


def test_schemathesis_finds_no_failure_and_no_reply_outside_the_schema(serve, tmp_path):
    served = serve({"arms": ["a", 7], "policy": "spike-slab"})
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --seed 0 --max-examples 20 --phases examples,fuzzing --generation-database none"
    run = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/openapi.json", *options.split()],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert run.returncode == 0 and served.remote.status()["decisions"] > 0, run.stdout + run.stderr


def test_a_service_that_is_not_there_is_given_up_on(serve):
    served = serve({"arms": ["a"], "policy": "uniform"})
    served.kill()
    began = time.monotonic()
    with pytest.raises(OSError, match=r"within 0\.3 s"):
        sb.connect(served.url, timeout=0.3).decide()
    assert time.monotonic() - began > 0.1
    with pytest.raises(sb.InputError, match="must be like"):
        sb.connect("localhost:8080")


def test_rewards_are_settled_corrected_and_retracted_durably(serve):
    served = serve({"arms": ["a"]})
    agent, ids = served.remote, served.remote.decide_many([{}] * 4).ids
    assert agent.reward(ids[0], 1) == "applied" and agent.reward(ids[0], 2) == "conflict"
    agent.correct(ids[0], 3)
    began = dt.datetime.now(dt.UTC)
    agent.reward(ids[1], 100)
    assert served.call("/v1/retract", {"since": began.isoformat()})[0] == 401
    assert agent.retract(began) == 1 and agent.settle(ids[2]) == 1 and agent.settle(before=dt.timedelta(days=1)) == 0
    status = served.call("/v1/status")[1]
    assert (status["conflicts"], status["pending"], status["arms"][0]["mean_reward"]) == (1, 1, 1.5)
    served.kill()
    log = sb.Agent.load(served.path).log()
    assert log.select("reward", "retracted").rows() == [(3, False), (100, True), (0, False), (None, False)]
