import numpy as np
import polars as pl
import pytest
from support import real_data

import sparsebandits as sb
from sparsebandits.core.contexts import column_of
from sparsebandits.trees import cuts
from sparsebandits.trees.askable import askables
from sparsebandits.trees.growing import Grower

seeds = pytest.mark.parametrize("seed", range(3))


def patients(seed, count=1500):
    """An ECG decides, but only for those with chest pain."""
    rng = np.random.default_rng(seed)
    table = pl.DataFrame({name: rng.normal(size=count).round(2) for name in ("age", "ecg", "sodium", "scan")})
    table = table.with_columns(pain=rng.choice(["chest", "back", "head"], count))
    is_urgent = (pl.col("pain") == "chest") & (pl.col("ecg") > 0)
    return table.with_columns(action=pl.when(is_urgent).then(pl.lit("admit")).otherwise(pl.lit("home")))


def path_of(tree, row):
    read = []
    return tree.decide(read=lambda name: read.append(name) or row[name]), read


def logged(rng, means, probabilities=None):
    count, arms = means.shape
    probabilities = np.full(means.shape, 1 / arms) if probabilities is None else probabilities
    own = np.arange(count), (probabilities.cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
    return {"arm": own[1], "reward": 1.0 * (rng.random(count) < means[own]), "probability": probabilities[own]}


@seeds
def test_it_asks_the_cheap_question_first_and_pays_only_for_its_path(seed):
    costs = {"age": 0, "pain": 1, "ecg": 40, "sodium": 12, "scan": 200}
    tree = sb.fit_tree(table := patients(seed), label="action", costs=costs, reward_per_cost=0.001)
    assert path_of(tree, {"pain": "back"}) == ("home", ["pain"]) and tree.leaves == 3
    assert path_of(tree, {"pain": "chest", "ecg": 1}) == ("admit", ["pain", "ecg"])
    assert tree.decide({"pain": "chest"}, read={"ecg": 1}.__getitem__) == "admit"
    assert tree.cost == pytest.approx(1 + 40 * (table["pain"] == "chest").mean())
    assert tree.value == pytest.approx(1 - 0.001 * tree.cost, abs=0.002) and tree.low < tree.value < tree.high
    assert 'If pain is "chest", go to step 2. Otherwise give "home".' in str(tree)
    assert sb.fit_tree(table, label="action", costs=costs, reward_per_cost=0.05).leaves == 1


def test_a_path_earns_its_discounts_and_buys_what_is_required():
    table = patients(0).with_columns(action=(pl.col("ecg") > 0) & (pl.col("sodium") > 0))
    panel = {"cost": 30, "group": "blood", "discounted_cost": 2, "requires": "visit"}
    costs = {"ecg": panel, "sodium": panel, "age": {"cost": 5, "group": "visit"}, "pain": 1, "scan": 1}
    tree = sb.fit_tree(table, label="action", costs=costs, reward_per_cost=0.001)
    arm, read = path_of(tree, dict.fromkeys(costs, 1))
    assert (arm, read[0], sorted(read[1:])) == ("true", "age", ["ecg", "sodium"])
    assert tree.cost == pytest.approx(36, abs=0.1)


@seeds
def test_it_finds_two_features_that_tell_only_together_and_what_a_blank_tells(seed):
    rng = np.random.default_rng(seed)
    x, is_blank = rng.normal(size=(1500, 3)), rng.random(1500) < 0.2
    label = np.where(is_blank, 2, (x[:, 0] > 0.4) ^ (x[:, 1] > 0.4))
    tree = sb.fit_tree({"a": x[:, 0], "b": x[:, 1], "c": np.where(is_blank, np.nan, x[:, 2]), "y": label}, label="y")
    assert tree.value > 0.98 and tree.decide({"a": 1, "b": 1}) == 2 and tree.decide({"a": 1, "b": 0, "c": 0}) == 1


def test_a_loss_moves_the_threshold_to_where_the_expected_losses_meet():
    bounds = []
    for seed in range(5):
        risk = (rng := np.random.default_rng(seed)).random(4000)
        table = {"risk": risk, "truth": np.where(rng.random(4000) < risk, "ill", "well")}
        tree = sb.fit_tree(
            table, label="truth", loss={"treat": {"ill": 0, "well": 1}, "wait": {"ill": 4, "well": 0}}, depth=1
        )
        bounds.append(tree._root.question.bound)
        assert tree.value == pytest.approx(-0.4, abs=0.03)
    assert np.mean(bounds) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("is_log", [False, True])
def test_pure_noise_gets_one_leaf_and_an_interval_that_holds(is_log):
    trees = []
    for seed in range(20):
        table = dict(enumerate((rng := np.random.default_rng(seed)).normal(size=(4, 400))))
        outcomes = logged(rng, np.full((400, 2), 0.5)) if is_log else {"y": rng.integers(2, size=400)}
        trees.append(sb.fit_tree(table | outcomes, label=None if is_log else "y", depth=3))
    assert sum(tree.leaves == 1 for tree in trees) >= 19 and sum(t.low < 0.5 < t.high for t in trees) >= 17


@seeds
def test_a_log_that_favoured_the_wrong_arms_still_gives_the_right_tree(seed):
    x = (rng := np.random.default_rng(seed)).normal(size=3000)
    means = np.where(x[:, None] > 0, [0.9, 0.6], [0.1, 0.4])
    log = {"x": x, "junk": rng.normal(size=3000)} | logged(rng, means, np.where(x[:, None] > 0, [0.2, 0.8], [0.8, 0.2]))
    tree = sb.fit_tree(log)
    assert [tree.decide({"x": x}) for x in (-0.5, 0.5)] == [1, 0] and abs(tree.value - 0.65) < 0.05
    fresh = {"x": x, "junk": x} | logged(rng, means)
    judged = sb.evaluate(fresh, policies=[tree]).estimates.filter(policy="tree", estimator="dr")
    assert judged["value"][0] == pytest.approx(0.65, abs=0.04) and judged["gain_low"][0] > 0


def test_a_log_that_never_tried_its_choices_gives_a_wide_interval(caplog):
    x = (rng := np.random.default_rng(0)).normal(size=2000)
    log = {"x": x, "arm": 1 * (x > 0), "reward": 0.1 * rng.normal(size=2000) + (x > 0), "probability": np.ones(2000)}
    tree = sb.fit_tree(log, depth=0)
    assert tree.low < 0.5 < tree.high and "hardly tried" in caplog.text


@seeds
def test_a_forbidden_arm_is_never_given_though_it_would_pay(seed):
    rng = np.random.default_rng(seed)
    allergic = rng.choice(["no", "yes", None], 600, p=[0.98, 0.01, 0.01])
    table = {"allergic": allergic, "x": rng.normal(size=600), "a": rng.normal(2, 1, 600), "b": rng.normal(1, 1, 600)}
    tree = sb.fit_tree(table | {"c": np.zeros(600)}, rewards=[*"abc"], forbidden={"a": "allergic"})
    assert [tree.decide({"allergic": said}) for said in ("No", False, "yes", "perhaps", None)] == [*"aabbb"]
    assert tree.decide({"allergic": "yes"}, ["a", "c"]) == "c"


@seeds
def test_it_keeps_away_from_an_arm_that_a_rule_withheld_in_a_log_or_left_blank_in_a_table(seed, tmp_path):
    rng, rows = np.random.default_rng(seed), []
    with sb.Agent.open(tmp_path / "a.db", policy="uniform", seed=seed, sync=False) as agent:
        for age in rng.integers(80, size=600).tolist():
            rewards = {"strong": rng.normal(2) if age >= 12 else None, "mild": rng.normal()}
            decision = agent.decide({"age": age}, [arm for arm in rewards if rewards[arm] is not None])
            agent.reward(decision.id, rewards[decision.arm])
            rows.append({"age": age} | rewards)
        trees = sb.fit_tree(agent), sb.fit_tree(rows, rewards=["strong", "mild"])
    assert all(
        [tree.decide({"age": age}) for age in (5, 11, 16, 60)] == ["mild"] * 2 + ["strong"] * 2 for tree in trees
    )


@seeds
def test_blanks_that_fall_by_chance_do_not_bias_its_value(seed):
    x = (rng := np.random.default_rng(seed)).normal(size=3000)
    rewards = {arm: np.where(rng.random(3000) < 0.4, np.nan, side * np.sign(x)) for arm, side in (("a", 1), ("b", -1))}
    tree = sb.fit_tree({"x": x} | rewards, rewards=["a", "b"])
    assert tree.leaves == 2 and tree.value == pytest.approx(1, abs=0.05)


def test_a_priced_agents_database_gives_a_tree_at_its_prices(tmp_path):
    costs = {"pain": 1, "ecg": 40, "scan": 200}
    terms = {"costs": costs, "reward_per_cost": 0.001, "explore": 0.3, "seed": 0, "sync": False}
    with sb.Agent.open(tmp_path / "a.db", ["admit", "home"], **terms) as agent:
        for row in patients(0, 1200).iter_rows(named=True):
            decision = agent.decide({"age": row["age"]}, read=row.get)
            agent.reward(decision.id, decision.arm == row["action"])
    tree = sb.fit_tree(tmp_path / "a.db")
    assert path_of(tree, {"pain": "chest", "ecg": 1, "age": 0}) == ("admit", ["pain", "ecg"]) and 10 < tree.cost < 20


def test_a_database_charges_the_tree_for_its_arms(tmp_path):
    rng, terms = np.random.default_rng(0), {"arm_costs": {"v": 10}, "reward_per_cost": 0.05, "explore": 1, "seed": 0}
    with sb.Agent.open(tmp_path / "a.db", ["p", "v"], **terms) as agent:
        sends = agent.decide_many(pl.DataFrame({"x": (x := rng.random(2000))}))
        agent.reward_many(sends.ids, rng.normal(x * (np.array(sends.arms) == "v"), 0.1))
        tree = sb.fit_tree(agent, depth=1)
    assert [tree.decide({"x": x}) for x in (0.4, 0.6)] == ["p", "v"]
    assert tree.cost == pytest.approx(5, abs=0.6) and tree.value == pytest.approx(0.125, abs=0.02)


@seeds
def test_the_best_bound_and_the_best_subtrees_are_those_of_a_search_of_all(seed):
    rng = np.random.default_rng(seed)
    x, scores = np.where(rng.random(60) < 0.2, np.nan, rng.normal(size=60)), rng.normal(size=(60, 3))
    ((asked,), rows) = askables("x", x), np.arange(60)

    def soft(side):
        return len(scores[side]) * 0.3 * np.log(np.exp(scores[side].mean(axis=0) / 0.3).sum())

    sides = [x == x, *(side for bound in x[x == x] for side in (x <= bound, x > bound))]
    best = max(soft(side) + soft(~side) - soft(rows) for side in sides if 5 <= side.sum() <= 55)
    cut = cuts.best_cut(asked, rows, scores, 5, 0.3)
    side = np.array([cut.question.answer(value) for value in x])
    assert cut.gain == pytest.approx(best) == soft(side) + soft(~side) - soft(rows)

    def every(node):
        below = [(a + b, m + n) for a, m in every(node.sides[0]) for b, n in every(node.sides[1])] if node.sides else []
        return [(node.totals.max(), 1), *below]

    grower = Grower([asked, *askables("y", column_of([*"abcdef"] * 10))], scores, 3)
    found = grower.subtrees(root := grower.grown(rows, 3), 6)
    wanted = [max(total for total, leaves in every(root) if leaves <= most) for most in range(1, len(found) + 1)]
    assert len(found) > 3 and [own.total for own in found] == pytest.approx(wanted)


def test_bounds_are_as_round_as_the_data_allow():
    pairs = [(59, 60), (0.0059, 0.00612), (-0.013, 0.02), (1234.5, 1391), (1e-200, 1.5e-200), (-3, -2)]
    assert [cuts.roundest(*map(float, pair)) for pair in pairs] == [59, 0.006, 0, 1300, 1e-200, -3]


def test_thyroid_nets_what_a_greedy_tree_with_every_label_does():
    prices = real_data("priced/thyroid-prices.csv")
    tree = sb.fit_tree(real_data("priced/thyroid.csv"), label="class", costs=prices, reward_per_cost=0.001)
    assert tree.value > 0.965 and tree.leaves <= 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give --label or --rewards"),
        ({"label": "action", "rewards": ["age", "ecg"]}, "not both"),
        ({"loss": {"a": {"b": 1}}}, "`loss` needs `label`"),
        ({"rewards": "reward:*"}, "pattern of columns"),
        ({"rewards": ["age"]}, "two arms or more"),
        ({"rewards": ["age", "pain"]}, 'row 1: "pain" is .* must be a number'),
        ({"label": "action", "costs": {"age": 1}}, "needs `reward_per_cost`"),
        ({"label": "action", "costs": {"agee": 1}, "reward_per_cost": 1}, 'Did you mean "age"'),
        ({"label": "action", "loss": {"a": {"home": 1}, "b": {"home": 0}}}, 'no column for the label "admit"'),
        ({"label": "action", "loss": {"a": {"home": 1, "admit": 0}, "b": {"home": 0}}}, "a number for each arm"),
        ({"label": "action", "forbidden": {"admit": "age"}}, "must say yes or no"),
        ({"label": "action", "forbidden": {"admit": "pain", "home": "pain"}}, "always allowed"),
        ({"label": "action", "forbidden": {"admit": "pain"}}, "never says no"),
        ({"label": "action", "depth": 99}, "less than or equal to 8"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(arguments, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.fit_tree(patients(0, 100), **arguments)
