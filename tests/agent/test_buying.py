import contextlib
import copy
import json
import sqlite3
import threading

import numpy as np
import pandas as pd
import pytest
from support import LIVE_POLICIES, python, stored

import sparsebandits as sb

ARMS = ["wait", "treat"]
PRICES = {
    "sign": 0,
    "test": {"cost": 50, "group": "blood", "discounted_cost": 20},
    "spare": {"cost": 40, "group": "blood", "discounted_cost": 10},
    "question": 5,
}


def case(step):
    values = dict(zip(PRICES, np.random.default_rng(step).random(4).tolist(), strict=True))
    return values, ARMS[values["sign"] > 0.7 and values["test"] > 0.5]


def by_look_up(agent, values, held=None):
    return agent.decide(held, read=values.get)


def by_steps(agent, values, held=None):
    request = agent.request(held, stepwise=True)
    while request:
        request = agent.request({name: values[name] for name in request}, after=request)
    return agent.decide(request=request)


def at_once(agent, values, held=None):
    return agent.decide(values, request=agent.request(held))


def treated(agent, first, last, how=by_look_up):
    made = []
    for step in range(first, last):
        values, right = case(step)
        decision = how(agent, values)
        agent.reward(decision.id, decision.arm == right)
        made.append((decision.arm, decision.probabilities, decision.read, decision.cost))
    return made


def bill(read):
    blood = [name for name in read if name in ("test", "spare")]
    return sum(PRICES[name]["cost" if name == blood[0] else "discounted_cost"] for name in blood) + 5 * (
        "question" in read
    )


def priced(**settings):
    return sb.Agent(ARMS, **{"costs": PRICES, "reward_per_cost": 0.001, "seed": 0, **settings})


def test_steps_look_ups_and_the_runner_buy_the_same():
    class Cases(sb.Environment):
        features, arms, step = list(PRICES), 2, -1

        def round(self):
            self.step += 1
            values, right = case(self.step)
            payoff = 1.0 * (np.array(ARMS) == right)
            return sb.Round(values, ARMS, means=payoff, rewards=payoff)

    made = treated(priced(), 0, 250)
    assert made == treated(priced(), 0, 250, by_steps) and len({read for _, _, read, _ in made}) > 2
    environment = {"type": Cases(), "costs": PRICES, "reward_per_cost": 0.001}
    results = sb.run({"horizon": 250, "trials": 1, "environments": [environment]}, jobs=1)
    assert results.rounds()["cost"].to_list() == [cost for *_, cost in made]
    row = results.summary.row(0, named=True)
    assert row["net_reward"] == pytest.approx(row["reward"] - 0.001 * np.mean([cost for *_, cost in made]))


@pytest.mark.parametrize("how", [by_look_up, by_steps, at_once])
@pytest.mark.parametrize("budget", [0, 45, 60, None])
def test_the_bill_follows_the_order_and_the_budget_holds(how, budget):
    made, most = treated(priced(budget=budget), 0, 60, how), 65 if budget is None else budget
    assert all(cost == bill(read) and len(set(read)) == len(read) and "sign" in read for _, _, read, cost in made)
    assert most - 5 <= max(cost for *_, cost in made) <= most


@pytest.mark.parametrize("policy", LIVE_POLICIES)
@pytest.mark.parametrize("terms", [{"budget": 0}, {"budget": 45}, {}], ids=str)
def test_every_policy_reads_through_a_look_up_or_is_refused_at_once(policy, terms):
    try:
        agent = priced(policy=policy, **terms)
    except sb.InputError as error:
        assert terms and f"budget is {terms['budget']}" in str(error)
        return
    for step in range(6):
        values, asked = case(step)[0], []
        decision = agent.decide({"test": 0.5}, read=lambda name: asked.append(name) or values[name])  # noqa: B023
        agent.reward(decision.id, step % 2)
        assert list(decision.read) == asked and "test" not in asked
        assert decision.cost == bill(asked) <= terms.get("budget", 45)


@pytest.mark.parametrize("how", [by_look_up, by_steps, at_once])
def test_what_is_in_hand_is_used_and_free_even_if_it_is_not_for_sale(how):
    agent, rng = priced(budget=0), np.random.default_rng(0)
    for step in range(150):
        age = rng.normal()
        decision = how(agent, case(step)[0], {"age": age, "question": None})
        agent.reward(decision.id, decision.arm == ARMS[age > 0])
        assert (decision.read, decision.cost) == (("sign",), 0)
    assert [how(agent, {"sign": 0.5}, {"age": age}).arm for age in (-2, 2)] == ARMS
    assert next(iter(agent.relevance())) == "age"
    assert how(agent, {"sign": 0.5}).read == ("sign",)


@pytest.mark.parametrize("policy", ["auto", "linucb-subset"])
@pytest.mark.parametrize("fault", [KeyError("the lab is closed"), KeyboardInterrupt(), object(), {"a": 1}, np.inf])
def test_a_look_up_that_fails_changes_nothing(policy, fault):
    agent, twin = priced(policy=policy, budget=100), priced(policy=policy, budget=100)
    assert treated(agent, 0, 5) == treated(twin, 0, 5)

    def look_up(name):
        if isinstance(fault, BaseException) and name != "sign":
            raise fault
        return 0.9 if name == "sign" else fault

    with pytest.raises(type(fault) if isinstance(fault, BaseException) else sb.InputError):
        agent.decide(read=look_up)
    assert agent.pending() == [] and treated(agent, 5, 60) == treated(twin, 5, 60)


def test_a_look_up_holds_up_no_other_thread():
    agent, others = priced(), []

    def look_up(name):
        thread = threading.Thread(target=lambda: others.append(agent.decide(read=case(0)[0].get)))
        thread.start()
        thread.join(30)
        return 0.5

    decision = agent.decide(read=look_up)
    assert len(others) == len(decision.read) > 0


def test_a_step_out_of_turn_is_refused_and_changes_nothing():
    agent = priced()
    first = agent.request({"age": 3}, stepwise=True)
    second = agent.request({"sign": 0.9}, after=first)
    twin = copy.deepcopy(agent)
    for call, message in [
        (lambda: agent.request({"sign": 0.1}, after=first), f'answered, and "{second.id}" now asks for'),
        (lambda: agent.decide(request=first), "has been answered"),
        (lambda: agent.request({name: object() for name in second}, after=second), "holds a object"),
        (lambda: agent.request(after="r9"), "not open"),
        (lambda: agent.decide(request=second, read=len), "not both"),
        (lambda: agent.decide(read={"sign": 1}), "must be a function"),
        (lambda: agent.decide({"sign": 1}), "pass `read`"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            call()
    assert treated(agent, 0, 40) == treated(twin, 0, 40)
    while second:
        second = agent.request(case(0)[0], after=second)
    with pytest.raises(sb.InputError, match="no further step"):
        agent.request(after=second)
    agent.decide(request=second.id)
    with pytest.raises(sb.InputError, match="not open"):
        agent.decide(request=second)


def test_deciding_before_a_step_is_answered_does_not_buy_it():
    agent = priced()
    steps = [agent.request({"sign": 0.9}, after=agent.request(stepwise=True)) for _ in range(2)]
    assert agent.decide(request=steps[0]).read == ("sign",)
    assert agent.decide({}, request=steps[1]).read == ("sign", *steps[1]) != ("sign",)


def test_nothing_is_bought_for_a_decision_that_would_be_refused():
    with pytest.raises(sb.InputError, match="slots"):
        priced().rank(arms=range(101), read=pytest.fail)
    with pytest.raises(sb.InputError, match="no arms"):
        sb.Agent(costs=PRICES, budget=5).decide(read=pytest.fail)


def test_an_order_keeps_its_own_copy_of_the_values():
    agent, twin, held = priced(), priced(), {"tags": ["a"], "age": 1.0}
    requests = agent.request(held), twin.request(copy.deepcopy(held))
    held["tags"].append("b")
    held["other"] = held.pop("age")
    for each, request in zip((agent, twin), requests, strict=True):
        each.decide(case(0)[0], request=request)
    assert agent.relevance().keys() == twin.relevance().keys() and treated(agent, 0, 30) == treated(twin, 0, 30)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_features_of_arms_are_bought_by_request_and_merged(as_matrix):
    agent, rng, right = sb.Agent(features=["known", "quality", "junk"], budget=1, seed=0), np.random.default_rng(0), 0
    for step in range(200):
        rows = rng.normal(size=(4, 3))

        def shown(names, rows=rows):
            mask = [name in names for name in ("known", "quality", "junk")]
            records = [{n: v for n, v in zip(("known", "quality", "junk"), r, strict=True) if n in names} for r in rows]
            return np.where(mask, rows, np.nan) if as_matrix else dict(enumerate(records))

        request = agent.request(arms=shown(["known"]), stepwise=True)
        while request:
            request = agent.request(arms=shown(list(request)), after=request)
        decision, means = agent.decide(request=request), rows[:, 0] + rows[:, 1]
        agent.reward(decision.id, means[decision.arm] + 0.1 * rng.normal())
        right += step >= 150 and decision.arm == means.argmax()
    assert right >= 40


def test_open_steps_survive_a_kill_and_the_log_has_the_bill(tmp_path):
    code = f"""
import os
agent = sb.Agent.open(sys.argv[1], {ARMS}, costs={PRICES}, reward_per_cost=0.001, seed=0)
for step in range(40):
    agent.reward(agent.decide({{"age": step}}, read=lambda name: step % 3).id, step % 2)
step = agent.request({{"sign": 0.9}}, after=agent.request({{"age": 64, 7: "x"}}, stepwise=True))
agent.save(sys.argv[2])
print(json.dumps([step.id, list(step)]), flush=True)
os._exit(1)"""
    with python(code, tmp_path / "a.db", tmp_path / "a.sb") as child:
        id, asked = json.loads(child.stdout.read())
    made = []
    with sb.Agent.open(tmp_path / "a.db") as durable:
        for agent in (sb.Agent.load(tmp_path / "a.sb"), durable):
            decision = agent.decide(dict.fromkeys(asked, 0.25), request=id)
            made.append((decision.read, decision.probabilities, treated(agent, 0, 40, by_steps)))
    assert made[0] == made[1] and made[0][0] == ("sign", *asked)
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        bought, cost, context = connection.execute(
            "SELECT bought, cost, context FROM decisions WHERE number = 41"
        ).fetchone()
    assert (tuple(json.loads(bought)), cost) == (made[0][0], bill(made[0][0])) and '["age",64]' in context


class Spendthrift(sb.Policy):
    buys_stepwise = True

    def __init__(self, wanted):
        self.wanted = wanted

    def next_features(self, basket, offer):
        return np.array(self.wanted)

    def decide(self, offer):
        return sb.Choice(np.ones(2) / 2)

    def learn(self, example, reward):
        pass


@pytest.mark.parametrize(
    ("wanted", "message"), [([1, 3], "cost 55, but the budget is 50"), ([3], "has read"), ([3, 3], "has read")]
)
def test_the_loop_holds_a_buyer_to_the_budget(wanted, message):
    with pytest.raises(sb.InputError, match=message):
        priced(policy=Spendthrift(wanted), budget=50).decide(read=lambda name: 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,-1,,", "row 2.*0 or more"),
        ("a,1,,\na,2,,", "row 3.*already"),
        ("c,1,,", 'Unknown feature in the costs "c"'),
        ("a,1,,\nA,2,,", "two prices"),
        ("a,1,g,2", "row 2.*between 0 and the cost"),
        ("a,1,g,-1", "row 2.*between 0 and the cost"),
        ("a,1,g,1\nb,2,,1", "row 3.*needs a group"),
        ("a,1,g,half", "must be a number"),
    ],
)
def test_a_bad_price_file_names_its_fault(tmp_path, rows, message):
    (tmp_path / "p.csv").write_text(f"feature,cost,group,discounted_cost\n{rows}\n")
    with pytest.raises(sb.InputError, match=message):
        sb.Agent(ARMS, features=["a", "b"], costs=tmp_path / "p.csv", budget=1)


def test_a_panel_a_frame_and_an_unlisted_feature(tmp_path, caplog):
    text = "Feature;Cost;Group;Discounted cost\na;7,50;1;0\nb;7,50;1;0\nc;2;;2\nd;3;other;\n"
    (tmp_path / "p.csv").write_text(text, encoding="utf-8-sig")
    for costs in (tmp_path / "p.csv", pd.read_csv(tmp_path / "p.csv", sep=";", decimal=",")):
        caplog.clear()
        agent = sb.Agent(ARMS, features=list("abcde"), costs=costs, reward_per_cost=0)
        assert agent.decide(read=len).cost == 7.5 + 2 + 3 + 1 and 'cost 1 each: "e"' in caplog.text


def test_slips_that_would_cost_money_are_pointed_out(tmp_path, caplog):
    for text, notice in [
        ("group,discount\n0,5,g,0\n1,5,g,0", '"discount" is ignored'),
        ("group,discounted_cost\n0,5,Blood,0\n1,5,blood,0", "alone in its group"),
    ]:
        (tmp_path / "p.csv").write_text(f"feature,cost,{text}")
        sb.Agent(ARMS, costs=tmp_path / "p.csv", budget=5).decide({0: 1.0}, read=len)
        assert notice in caplog.text
    assert '0 is a new feature, apart from "0"' in caplog.text
    with pytest.raises(sb.InputError, match="Price each leaf"):
        priced().decide({"test": {"left": 1}}, read=pytest.fail)


def test_a_format_1_agent_keeps_its_undiscounted_prices_and_a_new_one_is_held_to_its_discounts(tmp_path):
    path, _ = stored("v1", "requests", tmp_path)
    (prices := tmp_path / "p.csv").write_text(
        "feature,cost,group,discounted_cost\nx,1,g,0\nextra,1,g,0\nu,1,,0\nv,2,,9\nw,0,,\n"
    )
    with sb.Agent.open(path, costs=prices) as agent:
        decision = agent.decide(read=lambda name: 1.0)
    assert decision.cost == sum({"v": 2, "w": 0}.get(name, 1) for name in decision.read) == 2
    sb.Agent.open(tmp_path / "new.db", ARMS, costs=PRICES, budget=50).close()
    sb.Agent.open(tmp_path / "new.db", costs=PRICES).close()
    with pytest.raises(sb.InputError, match="was made with costs"):
        sb.Agent.open(tmp_path / "new.db", costs=PRICES | {"test": 50})
