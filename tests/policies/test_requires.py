"""A feature that can be read only after another is billed with it."""

import numpy as np
import pytest

import sparsebandits as sb

COSTS = {
    "draw": {"cost": 5, "group": "blood"},
    "spin": {"cost": 2, "group": "serum", "requires": "blood"},
    "sodium": {"cost": 1, "requires": "serum"},
    "pulse": 1,
}
TABLE = "feature,cost,group,requires\ndraw,5,blood,\nspin,2,serum,blood\nsodium,1,,serum\npulse,1,,\n"


def decisions(agent, rounds, at_once=False, in_hand=()):
    rng, made = np.random.default_rng(0), []
    for values in rng.normal(size=(rounds, 4)).tolist():
        row = dict(zip(COSTS, values, strict=True))
        if at_once:
            wanted = agent.request()
            made.append(agent.decide({name: row[name] for name in wanted}, request=wanted))
        else:
            made.append(agent.decide({name: row[name] for name in in_hand}, read=row.get))
        agent.reward(made[-1].id, row["sodium"] * (1 if made[-1].arm == "a" else -1))
    return made


def check_bills(made, in_hand=()):
    for decision in made:
        order = [*in_hand, *decision.read]
        assert "sodium" not in order or "spin" in order
        assert "spin" not in order or "draw" in order
        assert decision.cost == sum({"draw": 5, "spin": 2}.get(name, 1) for name in decision.read)


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_what_a_feature_requires_is_bought_and_billed(policy, at_once):
    agent = sb.Agent(["a", "b"], policy, seed=0, costs=COSTS, budget=8, reward_per_cost=0.01)
    check_bills(made := decisions(agent, 200, at_once))
    assert np.mean(["sodium" in decision.read for decision in made[100:]]) > 0.5
    assert max(decision.cost for decision in made) <= 8


def test_it_is_read_first_unless_it_is_in_hand():
    agent = sb.Agent(["a", "b"], seed=0, costs=COSTS, reward_per_cost=0.01)
    assert [name for name in decisions(agent, 150)[-1].read if name != "pulse"] == ["draw", "spin", "sodium"]
    check_bills(made := decisions(agent, 20, in_hand=["draw"]), ["draw"])
    assert [name for name in made[-1].read if name != "pulse"] == ["spin", "sodium"]


@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
def test_a_budget_that_covers_a_feature_but_not_what_it_requires_never_buys_it(policy):
    made = decisions(sb.Agent(["a", "b"], policy, seed=0, costs=COSTS, budget=7), 60)
    check_bills(made)
    assert not any("sodium" in decision.read for decision in made) and any(decision.read for decision in made)


def test_requirements_from_a_file_are_changed_and_stored_like_other_prices(tmp_path):
    (prices := tmp_path / "prices.csv").write_text(TABLE)
    with sb.Agent.open(tmp_path / "a.db", arms=["a", "b"], costs=dict.fromkeys(COSTS, 1), budget=8, seed=0) as agent:
        agent.configure(costs=prices)
    with sb.Agent.open(tmp_path / "a.db", costs=COSTS) as agent:
        check_bills(made := decisions(agent, 40))
        assert any("sodium" in decision.read for decision in made)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"pulse": {"cost": 1, "requires": "blod"}}, "blod"),
        ({"draw": {"cost": 5, "group": "blood", "requires": "serum"}}, "require themselves"),
        ({"pulse": {"cost": 1, "requires": "draw"}}, "Give that a `group`"),
    ],
)
def test_a_requirement_that_cannot_be_met_is_refused(changed, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Agent(costs=COSTS | changed, budget=8)


def test_a_misspelt_column_of_requirements_is_refused(tmp_path):
    (prices := tmp_path / "prices.csv").write_text(TABLE.replace("requires", "Required"))
    with pytest.raises(sb.InputError, match='Name it "requires"'):
        sb.Agent(costs=prices, budget=8)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("policy", ["auto", "spike-slab"])
@pytest.mark.parametrize("at_once", [False, True])
def test_any_table_of_discounts_and_requirements_is_kept_to_its_budget(policy, at_once):
    for seed in range(25):
        rng, costs = np.random.default_rng(seed), {}
        for number in range(6):
            cost, group = int(rng.integers(1, 21)), number // 2
            needs = f"g{rng.integers(group)}" if group and rng.random() < 0.7 else None
            costs[f"x{number}"] = {"cost": cost, "group": f"g{group}", "requires": needs}
            costs[f"x{number}"]["discounted_cost"] = int(rng.integers(cost) * rng.integers(2))
        agent = sb.Agent(["a", "b"], policy, seed=seed, costs=costs, budget=(budget := int(rng.integers(15, 45))))
        for values in rng.normal(size=(12, 6)).tolist():
            row, wanted = dict(zip(costs, values, strict=True)), agent.request() if at_once else None
            given = (
                {"context": {name: row[name] for name in wanted}, "request": wanted} if at_once else {"read": row.get}
            )
            agent.reward((decision := agent.decide(**given)).id, rng.normal())
            bought = {costs[name]["group"] for name in decision.read}
            assert decision.cost <= budget and {costs[name]["requires"] for name in decision.read} <= {None, *bought}
