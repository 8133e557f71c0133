"""The agent's page in a browser, in each state that an owner meets, at the width of a desktop and of a phone."""

import datetime as dt
import html
import json
import re

import numpy as np
import pytest
from support import COUPONS, in_browser, shop

import sparsebandits as sb

LONG = [
    f"spring campaign for customers who have not come back since {month}, with free delivery"
    for month in ("May", "June", "July")
]
PROBE = """<script>
function seen({contentDocument: page}) {
  const all = (query, within = page) => [...within.querySelectorAll(query)];
  const texts = (query) => all(query).map((node) => node.innerText);
  return {answers: texts(".answer"), alerts: texts(".alert"), headings: texts("h2"), text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    clipped: all("main > .table").filter((box) => box.scrollWidth > box.clientWidth).length,
    lines: all("figure").map((figure) => all("polyline", figure).length), bands: all("polygon").length};
}
onload = () => {
  const found = JSON.stringify([...document.querySelectorAll("iframe")].map(seen));
  document.body.replaceChildren(Object.assign(document.createElement("pre"), {textContent: found}));
};
</script>"""


def states():
    rng, settings = np.random.default_rng(0), {"seed": 0, "holdout": 0.2, "explore": 0.1}
    yield "empty", sb.Agent(COUPONS, expire_after=dt.timedelta(days=14))
    shop(agent := sb.Agent(COUPONS, baseline="nothing", **settings), 100, rng)
    yield "early", agent
    shop(agent, 4000, rng)
    yield "paying", agent
    shop(agent, 800, rng, paid=None)
    yield "stopped", agent
    shop(agent, 800, rng)
    yield "after an outage", agent
    shop(agent := sb.Agent(LONG, **settings), 1500, rng, arms=LONG)
    yield "long names", agent
    agent = sb.Agent(["treat", "wait"], costs={"scan": 1200.5, "age": 3}, reward_per_cost=1e-5, **settings)
    for scan, age in rng.normal(size=(600, 2)).tolist():
        decision = agent.decide(read={"scan": scan, "age": age}.get)
        agent.reward(decision.id, (decision.arm == "treat") == (scan > 0))
    yield "priced", agent


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, pages = tmp_path_factory.mktemp("pages"), {}
    for name, agent in states():
        sb.inspect(agent, out=folder / name)
        pages |= {(name, width): (folder / name / "report.html").read_text() for width in (1280, 360)}
    frames = [f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for (_, width), page in pages.items()]
    (folder / "all.html").write_text('<meta charset="utf-8">' + "".join(frames) + PROBE)
    shown = in_browser((folder / "all.html").as_uri(), folder)
    return dict(zip(pages, json.loads(html.unescape(re.search("<pre>(.*)</pre>", shown, re.S)[1])), strict=True))


def test_each_state_reads_as_it_should(seen):
    for (name, _), page in seen.items():
        assert len(page["answers"]) == 3 and page["overflow"] == page["clipped"] == 0
        assert bool(page["alerts"]) == (name == "stopped")
        assert not re.search(r"\de[+-]\d|\bnan\b|\binf\b|None", page["text"])
    empty, early, paying, stopped, after, long, priced = (page for (_, width), page in seen.items() if width == 360)
    assert "Call `decide`" in empty["answers"][1] and "expire_after 14 days" in empty["text"]
    assert all(re.match(r"Too early.* about [\d,]+ more decisions", answer) for answer in early["answers"][:2])
    assert paying["answers"][0].startswith("The agent pays") and paying["answers"][2].startswith("It is healthy")
    assert 'segment is "student", it mostly gives "coupon"' in paying["answers"][1] and paying["bands"] == 1
    assert paying["headings"] == ["Lift over time", "One arm for everybody", "Who gets what", "Detail", "Over time"]
    assert float(re.search(r"\ncoupon\s+(0\.\d+)", paying["text"])[1]) == pytest.approx(0.4, abs=0.08)
    assert "Rewards have stopped" in stopped["answers"][2]
    assert (paying["lines"][1], after["lines"][1]) == (1, 2)
    assert all(arm in long["text"] for arm in LONG)
    assert "net of costs" in priced["answers"][0] and re.search(r"cost \d{3},\d{3}\.\d\d in all", priced["text"])


def test_long_arms_are_told_apart_in_a_terminal():
    shop(agent := sb.Agent(LONG, "uniform", seed=0), 100, np.random.default_rng(0), arms=LONG)
    header = next(line for line in str(sb.inspect(agent)).splitlines() if line.startswith("from (UTC)"))
    assert all(month in header for month in ("May", "June", "July"))
