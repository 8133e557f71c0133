"""An arm is the same arm live, in history and in logs, with features or without."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import command

import sparsebandits as sb
from sparsebandits.features import arm_names

ARMS = ["1.1", "1.10", "A", "a", "007", "7", "10%", "NA", "-"]
RATES = {arm: place / 10 for place, arm in enumerate(ARMS)}
EXACT = {"type": "greedy", "ridge": 1e-6}
POLICIES = ["spike-slab", "linucb", "lints", "squarecb", "sa-lasso", "bkb", "subspace-gp"]
ITEMS = {"records": {"p": {"price": 1.0}, "q": {"price": 1.0}}, "vectors": {"p": [1.0, 2.0], "q": np.array([1.0, 2.0])}}


def history(arms=ARMS, rates=None, times=4):
    rewards = list(RATES.values()) if rates is None else rates
    return {"arm": list(arms) * times, "reward": rewards * times}


def saved(folder, table):
    pl.DataFrame(table).write_csv(folder / "history.csv")
    return folder / "history.csv"


def means(agent, context=None, arms=None):
    return {arm: prediction.mean for arm, prediction in agent.predict(context, arms).items()}


@pytest.mark.parametrize("declared", [ARMS, None, ["a", 7, "1.1"]], ids=["declared", "undeclared", "partly"])
@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
def test_names_from_a_program_are_taken_as_they_are(form, declared):
    agent = sb.Agent(declared, EXACT)
    agent.warm_start(form(history()))
    spelled = [7 if arm == "7" and declared and 7 in declared else arm for arm in ARMS]
    assert list(means(agent, arms=spelled).values()) == pytest.approx(list(RATES.values()), abs=1e-4)


def test_integers_keep_their_type_and_all_their_digits():
    for arms in ([1, "1", 2], [2**60, 2**60 + 1, 3]):
        agent = sb.Agent(policy=EXACT)
        agent.warm_start(history(arms, [1, 2, 3]))
        assert list(means(agent, arms=arms).values()) == pytest.approx([1, 2, 3], abs=1e-4)


@pytest.mark.parametrize("how", ["declared", "the agent's kinds", "the call's kinds"])
def test_a_file_keeps_declared_arms_and_categories_apart(tmp_path, how, caplog):
    kinds = {"arm": "category"}
    agent = sb.Agent(ARMS if how == "declared" else None, EXACT, kinds=kinds if "agent" in how else None)
    agent.warm_start(saved(tmp_path, history()), kinds=kinds if "call" in how else None)
    assert means(agent, arms=ARMS) == pytest.approx(RATES, abs=1e-4) and not caplog.text


def test_other_spellings_in_a_file_are_merged_aloud_and_never_rewritten(tmp_path, caplog):
    agent = sb.Agent(policy=EXACT)
    agent.warm_start(saved(tmp_path, history(["Low", "low", "1.1", "1.10", "007", "10%"], [1, 3, 4, 6, 7, 8])))
    assert list(means(agent, arms=["Low", "1.1", "007", "10%"]).values()) == pytest.approx([2, 5, 7, 8], abs=1e-4)
    assert 'took "low" for "Low", "1.10" for "1.1"' in caplog.text and "category" in caplog.text


@pytest.mark.parametrize(
    ("declared", "cells"), [([60, 100], ["$60", "100.0"]), (["low", "1"], ["LOW", "1"]), (None, ["60.0", "100"])]
)
def test_a_file_finds_the_arms_that_it_spells_loosely(tmp_path, declared, cells):
    agent = sb.Agent(declared, EXACT)
    agent.warm_start(saved(tmp_path, history(cells, [1, 2])))
    assert list(means(agent, arms=declared or [60, 100]).values()) == pytest.approx([1, 2], abs=1e-4)


@pytest.mark.parametrize(
    ("cell", "message"), [("NA", "If that is an arm's name.*category"), ("1.100", 'any of the arms "1.1", "1.10"')]
)
def test_a_cell_that_could_be_two_things_is_refused_with_its_row(tmp_path, cell, message):
    with pytest.raises(sb.InputError, match=f"row 3.*{message}"):
        sb.Agent(["1.1", "1.10"]).warm_start(saved(tmp_path, history(["1.1", cell], [1, 2])))


def fixed_values(evaluation):
    rows = evaluation.estimates.filter(estimator="snips").select("policy", "value").rows()
    return {policy.removeprefix("fixed:"): value for policy, value in rows}


def test_a_log_keeps_its_arms_apart(tmp_path):
    log, fixed = pl.DataFrame(history()).with_columns(probability=1 / 9), [f"fixed:{arm}" for arm in ARMS]
    assert fixed_values(sb.evaluate(log, policies=fixed)) == pytest.approx(RATES)
    path = saved(tmp_path, log)
    assert fixed_values(sb.evaluate(path, policies=fixed, kinds={"arm": "category"})) == pytest.approx(RATES)
    agent = sb.Agent(ARMS, EXACT)
    agent.warm_start(history(["1.10", "1.1"], [1, 0]))
    assert fixed_values(sb.evaluate(path, policies=[agent])) == pytest.approx({"agent": RATES["1.10"]})
    run = command("evaluate", path, "--kind", "arm=category", "--policy", "fixed:NA", cwd=tmp_path)
    assert "fixed:NA  snips      0.700" in run.stdout


def test_a_label_of_the_kind_category_is_as_it_is_typed(tmp_path):
    path = saved(tmp_path, {"gene": ["AA", "Aa", "aa"] * 100, "y": ["+", "-", "NA"] * 100})
    kinds = {"gene": "category", "Y": "category"}
    summary = sb.compare(path, "y", kinds=kinds, policies=["auto"], trials=1, jobs=1).summary
    assert summary["horizon"][0] == 300 and summary["reward"][0] > 0.9


def test_a_feature_of_the_kind_category_means_the_same_in_a_file_and_live(tmp_path):
    zips = ["02134", "2134", "NA", "na", "10-20"]
    with sb.Agent.open(tmp_path / "a.db", ["a"], policy=EXACT) as agent:
        table = {"zip": zips * 4, "arm": ["a"] * 20, "reward": [1, 2, 3, 4, 5] * 4}
        agent.warm_start(saved(tmp_path, table), kinds={"zip": "category"})
        for which in (agent, sb.Agent.load(tmp_path / "a.db")):
            found = [means(which, {"zip": zip})["a"] for zip in (*zips, 2134)]
            assert found == pytest.approx([1, 2, 3, 4, 5, 2], abs=1e-3)
        agent.decide({"age": 3})
        with pytest.raises(sb.InputError, match="kind is settled"):
            agent.warm_start({"age": [1], "arm": ["a"], "reward": [1]}, kinds={"age": "category"})


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("items", ITEMS.values(), ids=ITEMS)
@pytest.mark.parametrize("direction", ["features come later", "features all along", "features go away"])
def test_history_counts_whether_or_not_the_arms_have_features(policy, items, direction):
    agent, rng = sb.Agent(policy=policy, seed=0), np.random.default_rng(0)
    past = history(["q", "p"], [0, 1], 100) | {"age": rng.normal(size=200)}
    agent.warm_start(past, arm_features=None if direction == "features come later" else items)
    offer = ["p", "q"] if direction == "features go away" else items
    assert means(agent, {"age": 0.3}, offer) == pytest.approx({"p": 1, "q": 0}, abs=0.2)
    chosen = []
    for age in rng.normal(size=40):
        decision = agent.decide({"age": age}, offer)
        agent.reward(decision.id, decision.arm == "p")
        chosen.append(decision.arm)
    assert chosen.count("p") >= 32


@pytest.mark.parametrize("policy", ["spike-slab", "linucb"])
@pytest.mark.parametrize("seed", range(3))
def test_an_arm_that_gains_features_keeps_whom_it_suits_and_goes_on_learning(policy, seed):
    agent, rng = sb.Agent(policy=policy, seed=seed), np.random.default_rng(seed)
    ages, arms = rng.normal(50, 10, 600), rng.choice(["p", "q"], 600)
    agent.warm_start({"age": ages, "arm": arms, "reward": 5 + np.where(arms == "p", 1, -1) * (ages - 50) / 10})
    items = {"p": {"price": 0.0}, "q": {"price": 0.0}, "new": {"price": 0.0}}
    assert means(agent, {"age": 60}, items) == pytest.approx({"p": 6, "q": 4, "new": 5}, abs=0.4)
    for age in rng.normal(50, 10, 400):
        offer = {arm: {"price": rng.normal()} for arm in items}
        decision = agent.decide({"age": age}, offer)
        taste = {"p": 1, "q": -1, "new": 0}[decision.arm] * (age - 50) / 10
        agent.reward(decision.id, 5 + taste - 2 * offer[decision.arm]["price"])
    items["p"]["price"] = 1.0
    assert means(agent, {"age": 60}, items) == pytest.approx({"p": 4, "q": 4, "new": 5}, abs=0.4)


def test_features_in_history_teach_about_new_arms_in_whatever_order_the_rows_come():
    items = {name: {"price": price} for name, price in zip("abcdefgh", np.linspace(1, 8, 8), strict=True)}
    agent = sb.Agent(policy={"type": "greedy", "ridge": 0.1})
    agent.warm_start({"arm": np.repeat(list(items), 30), "reward": -np.repeat(range(1, 9), 30)}, arm_features=items)
    assert means(agent, {}, items) == pytest.approx({name: -items[name]["price"] for name in items}, abs=0.02)
    found = means(agent, {}, {"cheap": {"price": 2}, "dear": {"price": 7}})
    assert found["cheap"] - found["dear"] > 4


@pytest.mark.parametrize("policy", ["spike-slab", "linucb"])
@pytest.mark.parametrize("earlier", [300, 2 * arm_names.DENSE_NAMES])
def test_names_are_told_apart_however_many_came_before(policy, earlier):
    agent = sb.Agent(policy=policy, seed=0)
    for first in range(0, earlier, 100):
        agent.reward(agent.decide(arms={n: {"price": 1.0} for n in range(first, first + 100)}).id, 0.5)
    items = ITEMS["records"]
    agent.warm_start(history(["p", "q"], [1, 0], 60), arm_features=items)
    assert means(agent, {}, items) == pytest.approx({"p": 1, "q": 0}, abs=0.2)
    assert agent.decide(arms=items).arm == "p"


def test_history_with_features_keeps_to_the_declared_ones_under_a_budget():
    agent = sb.Agent(features=["age", "price", "colour"], budget=2, seed=0)
    items = {"p": {"price": 1.0, "secret": object()}, "q": {"price": 2.0}}
    agent.warm_start(history(["p", "q"], [1, 0], 50), arm_features=items)
    assert means(agent, {}, ["p", "q"]) == pytest.approx({"p": 1, "q": 0}, abs=0.2)
    assert agent.relevance().keys() == {"age", "price", "colour"}


def test_an_array_of_history_meets_vectors_of_arm_features():
    rng, items = np.random.default_rng(0), {0: [-1.0], 1: [1.0]}
    contexts, arms = rng.normal(size=(300, 2)), rng.integers(2, size=300)
    agent = sb.Agent(seed=0)
    agent.warm_start(np.c_[contexts, arms, contexts[:, 0] * (2 * arms - 1)], arm=2, reward=3, arm_features=items)
    assert [agent.decide([x, 0], items).arm for x in (-1, 1)] == [0, 1]


def test_a_plug_in_gets_the_offers_and_the_guards_that_a_built_in_does():
    shapes, rewards = [], []

    class Spy(sb.Policy):
        def decide(self, offer):
            shapes.append((offer.rows.shape, offer.models is None))
            return sb.Choice(np.full(offer.arms, 1 / offer.arms))

        def learn(self, example, reward):
            rewards.append(reward)

        def predict(self, offer):
            return np.arange(offer.arms, 0, -1.0), np.zeros(offer.arms)

    agent = sb.Agent(["p", "q"], Spy())
    for arms in (None, ITEMS["vectors"], None):
        agent.reward(agent.decide(arms=arms).id, 1)
    assert shapes == [((1, 1), False), ((2, 4), True), ((2, 4), True)]  # two features, and a column for each name
    assert rewards == [1, 1, 1]  # whole, though it was offered offsets
    for reward in [0, 1] * 15 + [1e9]:
        agent.reward(agent.decide().id, reward)
    assert max(rewards) == 1


def test_a_frames_index_names_its_arms_unless_it_is_the_row_numbers():
    items = pd.DataFrame({"item": [907, 31, 5], "price": [1.0, 2.0, 3.0]})
    agent, named = sb.Agent(seed=0), items.set_index("item")
    agent.warm_start({"arm": [907, 31, 5] * 20, "reward": [0, 1, 2] * 20}, arm_features=named)
    assert [decision.arm for decision in agent.rank(arms=named)] == [5, 31, 907]
    assert agent.predict(arms=named) == agent.predict(arms=named.to_dict("index"))
    assert set(agent.decide(arms=items[["price"]]).probabilities) == {0, 1, 2}
    assert set(agent.decide(arms=items[["price"]][1:]).probabilities) == {1, 2}
    with pytest.raises(sb.InputError, match=r"named twice.*index names its arms"):
        agent.decide(arms=pd.concat([named, named]))
