"""A batch gives what a loop over its rows would, happens whole or not at all, and outlasts a crash."""

import copy
import datetime as dt
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandits as sb
from sparsebandits.core.contexts import Contexts
from sparsebandits.core.examples import Examples
from sparsebandits.core.records import Situation

ARMS = ["a", "b", "c"]


def messy(rows, seed=0):
    """Every kind of column, with gaps; and each arm's expected reward."""
    rng = np.random.default_rng(seed)
    x, y, town = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["Köln", "Bonn", "Ulm", "n/a"], rows)
    words = np.array(["red", "blue", "cheap", "fast", "old", "new", "big", "small", "odd", "even"])
    columns = {
        "x": x.tolist(),
        "y": [None if gap else value for gap, value in zip(rng.random(rows) < 0.1, y.tolist(), strict=True)],
        "count": rng.integers(5, size=rows).tolist(),
        "member": (rng.random(rows) < 0.5).tolist(),
        "town": town.tolist(),
        "day": [dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in rng.integers(400, size=rows)],
        "note": [" ".join(rng.permutation(words)[:9]) for _ in range(rows)],
        "tags": [rng.permutation(words)[:2].tolist() for _ in range(rows)],
    }
    return pl.DataFrame(columns), np.column_stack([np.sin(2 * x), np.abs(y) - 0.8, 0.8 * (town == "Ulm")])


def paid(decisions, means, seed=0):
    played = means[np.arange(len(means)), list(map(ARMS.index, decisions.arms))]
    return played + np.random.default_rng(seed).normal(0, 0.2, len(played))


def taught(agent, rounds=3, rows=400):
    for seed in range(rounds):
        frame, means = messy(rows, seed)
        decisions = agent.decide_many(frame)
        agent.reward_many(decisions.ids, paid(decisions, means, seed))
    return agent


@pytest.fixture(scope="module")
def learned():
    return taught(sb.Agent(ARMS, seed=0))


@pytest.mark.parametrize("policy", ["auto", "spike-slab", "linucb"])
def test_predictions_are_those_of_a_loop_in_every_form_of_input(policy):
    agent, frame = taught(sb.Agent(ARMS, policy, seed=0)), messy(60, 9)[0]
    looped = [[each.mean for each in agent.predict(row).values()] for row in frame.to_dicts()]
    for given in (frame, pd.DataFrame(frame.to_dicts()), frame.to_dicts()):
        found = agent.predict_many(given)
        assert found.columns == ARMS
        np.testing.assert_allclose(found.to_numpy(), looped, atol=1e-4)


def test_every_expert_forecasts_many_rounds_as_it_does_each(learned):
    loop = learned._transactions.state.loop
    offer = loop.encoder.encode_many(
        Contexts.of([{"x": x, "y": -x} for x in np.linspace(-2, 2, 300).tolist()]), ARMS, False
    )
    experts = loop.policy.own.ensemble.experts
    for name in ("sparse", "hierarchical-glm", "forest"):
        each = np.hstack([experts[name].forecast(offer.part(n, n + 1)) for n in range(offer.rounds)])
        assert np.isfinite(each).all()
        np.testing.assert_allclose(experts[name].forecast(offer), each, atol=2e-3)


def test_the_rule_for_many_is_the_default_loop_over_rounds(learned):
    loop = copy.deepcopy(learned._transactions.state.loop)
    offer = loop.encoder.encode_many(Contexts.of(messy(200, 9)[0].drop("day").to_dicts()), ARMS, False)
    found, looped = loop.policy.decide_many(offer), sb.Policy.decide_many(loop.policy, offer)
    np.testing.assert_allclose(found.probabilities, looped.probabilities, atol=0.02)
    np.testing.assert_allclose(found.note, looped.note, atol=1e-4)


@pytest.mark.parametrize("kind", ["gaussian", "bernoulli", "gamma"])
def test_steps_on_many_rows_are_those_on_each(kind):
    rng, agent = np.random.default_rng(0), sb.Agent(ARMS, seed=0)
    x, arms = rng.normal(size=(640, 2)), rng.integers(3, size=640)
    wins = rng.random(640) < 1 / (1 + np.exp(1 - x[:, 0] * (arms - 1)))
    rewards = {"gaussian": wins + x[:, 1], "bernoulli": wins * 1.0, "gamma": wins * rng.gamma(2, size=640)}[kind]
    agent.warm_start({"p": x[:600, 0], "q": x[:600, 1], "arm": np.array(ARMS)[arms[:600]], "reward": rewards[:600]})
    together = agent._transactions.state.loop.policy.own.ensemble
    apart, weights = copy.deepcopy(together), rng.uniform(0.5, 1, 40)
    assert together.glm.parts[-1].likelihood == kind
    examples = Examples(np.c_[np.ones(40), x[600:]], np.arange(3), 3, arms[600:], arms[600:], None, weights)
    together.glm.update_many(examples, rewards[600:], np.ones(40, dtype=bool))
    errors = together.sparse.learner.working.update_many(examples, rewards[600:])
    for row, reward in enumerate(rewards[600:]):
        apart.glm.update(examples[row], reward, True)
        assert apart.sparse.learner.working.update(examples[row], reward) == pytest.approx(errors[row])
    np.testing.assert_allclose(together.glm.made[-40:], apart.glm.made[-40:])
    np.testing.assert_allclose(together.glm.parts[-1].means, apart.glm.parts[-1].means)


def test_a_large_batch_of_its_own_choices_does_not_spoil_its_view_of_the_other_arms():
    """The batch says little of the arms that were not played. With one fit of the kernel, the regret is 0.1."""

    def curved(rows, rng):
        a, b, c, d = (x := rng.normal(size=(rows, 20)))[:, :4].T
        return x, np.column_stack([np.sin(2 * a), b * c, np.abs(d) - 0.8, np.tanh(a * b), 0.5 * (c > 0)])

    def regret(seed):
        rng, agent = np.random.default_rng(seed), sb.Agent(range(5), seed=seed)
        (x, means), arms = curved(3000, rng), rng.integers(5, size=3000)
        rewards = rng.normal(means[np.arange(3000), arms], 0.3)
        agent.warm_start({f"x{n}": column for n, column in enumerate(x.T)} | {"arm": arms, "reward": rewards})
        x, means = curved(60_000, rng)
        sends = agent.decide_many(frame := pl.DataFrame({f"x{n}": column for n, column in enumerate(x.T)}))
        agent.reward_many(sends.ids, rng.normal(means[np.arange(len(x)), sends.arms], 0.3))
        best = agent.predict_many(frame[:2000]).to_numpy().argmax(axis=1)
        return np.mean(means[:2000].max(axis=1) - means[np.arange(2000), best])

    assert np.mean([regret(seed) for seed in range(3)]) < 0.065


def test_columns_are_encoded_as_their_rows_are_once_all_is_known(learned):
    encoder, frame = learned._transactions.state.loop.encoder, messy(50, 9)[0].with_columns(pl.col("day").cast(str))
    records = [*frame.to_dicts(), {"x": "3.5", "town": "BONN", "count": "many"}, {"town": 7, "new": 1.0, "tags": []}]
    looped = [encoder.encode(Situation(record, ARMS), None, learn=False).rows[0] for record in records]
    np.testing.assert_array_equal(encoder.encode_many(Contexts.of(records), ARMS, learn=False).rows, looped)


def test_batches_learn_the_curves_and_the_levels(learned):
    frame, means = messy(1000, 9)
    best = learned.predict_many(frame).to_numpy().argmax(axis=1)
    assert np.mean(means.max(axis=1) - means[np.arange(1000), best]) < 0.1  # blind play gives up 0.6
    assert set(list(learned.relevance())[:3]) == {"x", "y", "town"}


def test_arms_are_drawn_with_the_probabilities_that_are_reported():
    decisions = sb.Agent(ARMS, "epsilon-greedy", seed=0, explore=0.3).decide_many(np.zeros((3000, 1)))
    frame = decisions.frame()
    assert frame.columns == ["id", "arm", "probability"] and frame["id"].to_list() == decisions.ids
    assert frame.row(17) == (decisions[17].id, decisions[17].arm, decisions[17].probability)
    for arm in ARMS:
        assert (1 / frame.filter(arm=arm)["probability"]).sum() == pytest.approx(3000, rel=0.08)
    assert decisions[-2:] == list(decisions)[-2:] and len([] + decisions) == 3000  # noqa: RUF005


def test_a_long_batch_learns_as_well_whatever_the_width_or_the_half_life():
    rng = np.random.default_rng(0)
    for width, half_life in ((3, None), (3, 1500), (500, None)):
        x, arms = rng.normal(size=(14_000, width)), rng.integers(3, size=14_000)
        agent = sb.Agent([0, 1, 2], seed=0, half_life=half_life)
        flipped = np.where((np.arange(14_000) < 6000) & bool(half_life), -1, 1)
        agent.warm_start(np.c_[x, arms, flipped * x[:, 0] * (arms - 1)], arm=width, reward=width + 1)
        np.testing.assert_allclose(agent.predict_many(np.eye(width)[:1]).row(0), [-1, 0, 1], atol=0.15)


def test_each_reward_gets_its_status_and_counts_once():
    agent = sb.Agent(ARMS, seed=0, expire_after=100)
    single, ids = agent.decide({"x": 1}).id, agent.decide_many([{"x": n} for n in range(120)]).ids
    assert agent.reward(ids[50], 1) == "applied"
    statuses = agent.reward_many([single, *ids, ids[-1]], 2)
    assert statuses == ["expired"] + ["applied"] * 50 + ["conflict"] + ["applied"] * 69 + ["duplicate"]
    assert agent.pending() == [] and agent.reward_many([], []) == []
    assert np.sum([*agent._transactions.state.tallies.values()], axis=0).tolist() == [121, 120, 239]


def test_combined_rewards_add_up_within_a_batch(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ARMS, combine="sum", expire_after=40, default_reward=None) as agent:
        ids = agent.decide_many([{"x": n} for n in range(40)]).ids
        assert set(agent.reward_many(ids[:20] * 2, [1] * 20 + [2] * 20)) == {"applied"}
        assert agent.log()["reward_so_far"].to_list() == [3] * 20 + [None] * 20
        agent.decide_many([{"x": n} for n in range(40)])
        assert agent.log()["reward"].to_list()[:40] == [3] * 20 + [None] * 20


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ids: (["nobody", *ids[1:]], 1), 'Row 0: This agent issued no decision with the id "nobody"'),
        (lambda ids: (ids, [1] * 29 + [np.nan]), "Row 29: A reward must be a finite number"),
        (lambda ids: (ids, pl.Series([1.0] * 29 + [None])), "Row 29: A reward must be a finite number"),
        (lambda ids: (ids, [1, 2]), "30 ids and 2 rewards"),
        (lambda ids: (ids[0], 1), "`ids` must be a list"),
    ],
)
def test_one_bad_reward_refuses_them_all(change, cause):
    agent = sb.Agent(ARMS)
    ids = agent.decide_many(np.zeros((30, 1))).ids
    with pytest.raises(sb.InputError, match=cause):
        agent.reward_many(*change(ids))
    assert agent.pending() == ids


def test_a_bad_row_or_a_failing_plug_in_issues_nothing():
    class Picky(sb.Policy):
        standardised = False

        def decide(self, offer):
            if offer.dense().max() > 25:
                raise RuntimeError("too large")
            return sb.Choice(np.full(offer.arms, 1 / offer.arms))

        def learn(self, example, reward):
            pass

    agent = sb.Agent(ARMS, Picky())
    with pytest.raises(sb.InputError, match=r'Row 2: The feature "x" is inf'):
        agent.decide_many(pl.DataFrame({"x": [0.0, 1.0, np.inf]}))
    for arms in (None, [ARMS[: 2 + n % 2] for n in range(30)]):
        with pytest.raises(RuntimeError, match="too large"):
            agent.decide_many([{"x": n} for n in range(30)], arms)
    assert agent.pending() == [] and len(agent.decide_many([{"x": 1}] * 3)) == 3


@pytest.mark.parametrize("arms", [None, {"a": {"price": 1}, "b": {"price": 2}}])
def test_the_same_id_gets_the_same_decision_for_good(tmp_path, arms):
    frame = pd.DataFrame({"send": [7, 8, 9, 8], "customer": list("wxyz"), "x": [0.0, 1.0, 2.0, 3.0]})
    with sb.Agent.open(tmp_path / "a.db", ARMS, explore=0.9) as agent:
        sends, single = agent.decide_many(frame, arms, id="send", unit="customer"), agent.decide(id="one", unit=5)
        assert sends.ids == ["7", "8", "9", "8"] and sends[1] == sends[3]
        assert agent.pending() == ["7", "8", "9", "one"] and set(agent.relevance()) <= {"x", "price"}
        assert agent.reward_many(frame["send"], 1) == ["applied"] * 3 + ["duplicate"]
        assert agent.log().select("id", "unit").rows() == [("7", "w"), ("8", "x"), ("9", "y"), ("one", "5")]
        crashed = sb.Agent.load(tmp_path / "a.db")
    with sb.Agent.open(tmp_path / "a.db") as reopened:
        for agent in (crashed, reopened, pickle.loads(pickle.dumps(crashed))):
            again = agent.decide_many([{"send": 10}, {"send": "9"}, {"send": "one"}], id="send")
            assert again[1:] == [sends[2], single] and agent.decide({"x": 5}, id=7) == sends[0]
            assert agent.pending() == ["one", "10"] and agent.reward(7, 1) == "duplicate"
        taught_from_log = sb.Agent(ARMS)
        taught_from_log.warm_start(reopened.log())
        assert "unit" not in taught_from_log.relevance()


def test_pruning_forgets_the_ids_of_settled_decisions(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ARMS) as agent:
        agent.reward(agent.decide(id="anna@example.org").id, 1)
        agent.reward(agent.decide_many([{"id": "anna@home"}, {"id": "waits"}], id="id")[0].id, 1)
        assert agent.prune(dt.timedelta(0)) == 3 and agent.reward("waits", 1) == "applied"
    assert b"anna@" not in (tmp_path / "a.db").read_bytes()


@pytest.mark.parametrize("id", [None, 1.5, "", True, "x" * 300])
def test_an_unfit_id_is_refused(id):
    agent = sb.Agent(ARMS)
    with pytest.raises(sb.InputError, match=r"Row 1: .* id"):
        agent.decide_many([{"id": "fine"}, {"id": id}], id="id")
    with pytest.raises(sb.InputError, match="like those that this agent issues"):
        agent.decide(id=agent.decide().id)


@pytest.mark.parametrize("settings", [{}, {"half_life": 300}, {"expire_after": 150, "default_reward": 0}])
def test_a_replay_of_batches_gives_the_same_agent(tmp_path, settings):
    frame, means = messy(200, 9)
    with sb.Agent.open(tmp_path / "a.db", ARMS, seed=0, sync=False, **settings) as agent:
        agent.warm_start(frame.with_columns(arm=pl.Series(ARMS[::-1] * 67)[:200], reward=means[:, 0]))
        singles = [agent.decide(row).id for row in frame[:20].to_dicts()]
        taught(agent, 2, 200).reward_many([*singles, *agent.decide_many(frame).ids[::2]], 0.5)
        assert agent._transactions.journal.events > 300  # so no snapshot holds them
        replayed = sb.Agent.load(tmp_path / "a.db")
        agent.save(tmp_path / "saved")
        assert replayed.pending() == agent.pending() == sb.Agent.load(tmp_path / "saved").pending()
        assert replayed.predict_many(frame).equals(agent.predict_many(frame))
        assert replayed.decide_many(frame).arms == agent.decide_many(frame).arms


def test_a_backlog_of_overdue_decisions_is_shared_among_calls_and_none_takes_a_reward():
    agent = sb.Agent(ARMS, "spike-slab", expire_after=10**6, default_reward=0)
    ids = agent.decide_many(np.zeros((7000, 1))).ids
    agent.decide([0])
    agent.configure(expire_after=10)
    assert agent.reward(ids[6900], 1) == "expired" and 4000 < agent._transactions.state.ledger.waiting < 6000
    for _ in range(3):
        agent.decide([0])
    assert agent._transactions.state.ledger.waiting == 10


def test_an_outlier_in_a_batch_is_set_aside():
    rng = np.random.default_rng(0)
    for row in (3, 300):
        agent, x = sb.Agent(["a"], seed=0), rng.normal(size=400)
        rewards, given = x.copy(), x.copy()
        rewards[row + 1], given[row] = 1e9, 1e9
        agent.reward_many(agent.decide_many(given[:, None]), rewards)
        assert agent.predict([1.0])["a"].mean == pytest.approx(1, abs=0.15)


def test_a_long_catalogue_is_ranked_well_and_logged_once(tmp_path):
    rng = np.random.default_rng(0)
    items, shown = {f"item {n}": {"quality": q} for n, q in enumerate(rng.normal(size=400).tolist())}, []
    with sb.Agent.open(path := tmp_path / "a.db", seed=0, sync=False) as agent:
        for page in range(60):
            items["item 0"]["quality"] = float(page >= 30)  # changed in place
            decisions = agent.rank({"x": rng.normal()}, items, 3)
            assert len({d.arm for d in decisions}) == 3 and len(decisions[2].probabilities) == 398
            shown += [items[d.arm]["quality"] for d in decisions]
            agent.reward_many([d.id for d in decisions], [q - n + rng.normal(0, 0.2) for n, q in enumerate(shown[-3:])])
        assert np.mean(shown[-60:]) > 1.8
        assert sb.Agent.load(path).predict({"x": 0}, items) == agent.predict({"x": 0}, items)
        offers = agent.log()["offer"]
        assert '"quality":0.0}' in offers[89] and '"quality":1.0}' in offers[90]
        connection = agent._transactions.journal.connection
        assert connection.execute("SELECT first FROM offers").fetchall() == [(1,), (91,)]
        agent.prune(dt.timedelta(0))
        assert not connection.execute("SELECT first FROM offers").fetchall()
        agent.rank({"x": 0}, items, 3)
        assert len(sb.Agent.load(path).pending()) == 3


def test_a_few_rows_of_a_batch_that_expire_are_replayed(tmp_path):
    with sb.Agent.open(tmp_path / "a.db", ARMS, expire_after=5) as agent:
        ids = agent.decide_many([{"x": n} for n in range(5)]).ids
        agent.decide({"x": 1})
        replayed = sb.Agent.load(tmp_path / "a.db")
        assert replayed.pending() == agent.pending() and replayed.reward(ids[0], 1) == "expired"


@pytest.mark.parametrize("column", [pl.Series, pd.Series, np.array, lambda lists: list(map(np.array, lists))])
def test_each_rows_offer_may_come_in_a_column(column):
    assert sb.Agent().decide_many([{}, {}], column([["a"], ["b"]])).arms == ["a", "b"]


@pytest.mark.parametrize("id", [uuid.UUID(int=7), 17.0, np.int64(17)])
def test_reward_takes_any_id_that_decide_does(id):
    agent = sb.Agent(ARMS)
    agent.decide(id=id)
    assert agent.reward(id, 1) == "applied"
