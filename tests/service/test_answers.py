import datetime as dt
import math

import numpy as np
import pytest
from support import COUPONS, shop

import sparsebandits as sb


def test_an_owner_gets_the_same_answers_over_http(serve):
    served = serve({"arms": COUPONS, "baseline": "nothing", "holdout": 0.2, "sticky": {"days": 7}, "sync": False})
    remote, rng = served.remote, np.random.default_rng(0)
    assert served.call("/v1/lift")[1]["low"] is None and remote.lift().low == -math.inf and remote.segments().is_empty()
    assert 300 < sum(decision.held_out for decision in shop(remote, 2000, rng)) < 500
    copy = sb.Agent.load(served.path)
    assert remote.lift() == copy.lift() and remote.lift("coupon").value == copy.lift("coupon").value
    assert remote.segments().equals(copy.segments()) and remote.health() == []
    assert f"sparsebandits_lift_low {copy.lift().low}" in served.call("/metrics")[1]
    assert served.call("/v1/lift?against=cupon")[0] == 400 and served.call("/health") == (200, {"status": "ready"})

    shop(remote, 500, rng, paid=None)
    for _ in range(20):
        assert served.call("/v1/decide", {"contxt": {}})[0] == 400
    assert served.call("/health") == (200, {"status": "ready", "findings": ["calls-refused", "rewards-stopped"]})
    assert 'findings{code="rewards-stopped"} 1.0' in served.call("/metrics")[1]
    assert "20 of the last 20 calls to /v1/decide were refused. The last was told: Unknown key" in served.call("/")[1]

    remote.decide({"age": 1}, unit="ann", id="order-of-ann")
    assert served.call("/v1/erase", {"unit": "ann"})[0] == 401 and remote.erase("ann") == 1
    assert b"order-of-ann" not in b"".join(path.read_bytes() for path in served.path.parent.glob("agent.db*"))
    with pytest.raises(sb.InputError, match="issued no decision"):
        remote.reward("order-of-ann", 1)


def test_limits_are_set_kept_and_shown_over_http(serve):
    served = serve({"arms": [1, 2, 3], "caps": {"3": 0.1}, "arm_costs": {"2": 5}, "spend": 1, "sync": False})
    sends = served.remote.decide_many([{"x": 1}] * 100)
    found = served.remote.spending()
    assert found == sb.Agent.load(served.path).spending() and found.shares == {
        3: pytest.approx(sends.arms.count(3) / 100)
    }
    assert 0 < sum(send.cost for send in sends) == 5 * sends.arms.count(2) == found.spent <= found.allowed == 100
    assert f"sparsebandits_money_left {100 - found.spent}" in served.call("/metrics")[1]
    served.remote.configure(caps={3: 0.5}, spend=50, spend_period=dt.timedelta(days=1))
    assert served.remote.spending()[:2] == (0, 50) and "it has spent 0.00 of the 50.00" in served.call("/")[1]
