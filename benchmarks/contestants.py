"""Ours and other libraries behind one call: `play(given, rewards)` chooses an arm, learns, and returns it.

`given` is a vector shared by the arms or a matrix with a row for each. Ours may get a raw mapping instead.
"""

import numpy as np


class Ours:
    def __init__(self, features, arms, shared, setting):
        import sparsebandits as sb

        self.agent, self.shared = sb.Agent(range(arms), setting or "auto", seed=0), shared

    def play(self, given, rewards):
        decision = self.agent.decide(given) if self.shared else self.agent.decide(arms=given)
        self.agent.reward(decision.id, rewards.item(decision.arm))
        return decision.arm


class Textbook:
    """LinUCB with rank-one updates of the inverse; the setting is (ridge, width)."""

    def __init__(self, features, arms, shared, setting):
        ridge, self.width = setting
        self.inverse = np.stack([np.eye(features) / ridge] * (arms if shared else 1))
        self.moment = np.zeros(self.inverse.shape[:2])
        self.weights, self.shared = self.moment.copy(), shared

    def play(self, given, rewards):
        if self.shared:
            scores = self.weights @ given + self.width * np.sqrt(self.inverse @ given @ given)
        else:
            scores = given @ self.weights[0] + self.width * np.sqrt(
                np.einsum("ij,ij->i", given @ self.inverse[0], given)
            )
        arm = int(scores.argmax())
        model, row = (arm, given) if self.shared else (0, given[arm])
        gain = self.inverse[model] @ row
        self.inverse[model] -= np.outer(gain, gain / (1 + row @ gain))
        self.moment[model] += rewards[arm] * row
        self.weights[model] = self.inverse[model] @ self.moment[model]
        return arm


class VowpalWabbit:
    """SquareCB through the text format, whose formatting is part of its time; the setting is gamma_scale."""

    def __init__(self, features, arms, shared, setting):
        import vowpalwabbit

        crossed = "-q sa" if shared else ""
        self.model = vowpalwabbit.Workspace(
            f"--cb_explore_adf --squarecb --gamma_scale {setting} {crossed} -b 20 --quiet"
        )
        self.shared, self.arms, self.rng = shared, arms, np.random.default_rng(0)

    @staticmethod
    def text(row):
        pairs = row.items() if isinstance(row, dict) else enumerate(row.tolist())
        return " ".join(f"{name}:{value:.5g}" for name, value in pairs if value)

    def play(self, given, rewards):
        if self.shared:
            lines = [f"shared |s {self.text(given)}", *(f"|a arm{arm}" for arm in range(self.arms))]
        else:
            lines = [f"|a {self.text(row)}" for row in given]
        chances = self.model.predict(lines)
        running = np.cumsum(chances)
        arm = int(running.searchsorted(self.rng.random() * running[-1]))
        lines[arm + self.shared] = f"0:{-rewards[arm]}:{chances[arm]} {lines[arm + self.shared]}"
        self.model.learn(lines)
        return arm


class MABWiser:
    """LinUCB; the setting is (ridge, width). It has no model of arm features."""

    def __init__(self, features, arms, shared, setting):
        from mabwiser.mab import MAB, LearningPolicy

        self.model = MAB(list(range(arms)), LearningPolicy.LinUCB(alpha=setting[1], l2_lambda=setting[0]))
        self.model.fit([0], [0.0], np.zeros((1, features)))

    def play(self, given, rewards):
        arm = self.model.predict(given[None])
        self.model.partial_fit([arm], [rewards.item(arm)], given[None])
        return arm


class BayesianBandits:
    """Thompson sampling from its normal regressor; the setting is the precisions of the prior and the noise."""

    def __init__(self, features, arms, shared, setting):
        from bayesianbandits import NormalRegressor

        self.models = [NormalRegressor(*setting, random_state=arm) for arm in range(arms if shared else 1)]
        self.shared = shared

    def play(self, given, rewards):
        rows = np.atleast_2d(given)
        arm = int(np.concatenate([np.ravel(model.sample(rows)) for model in self.models]).argmax())
        model, row = (arm, rows) if self.shared else (0, rows[arm : arm + 1])
        self.models[model].partial_fit(row, rewards[arm : arm + 1])
        return arm


#: Each with the settings that it may choose from, on the tuning seed. Ours has none.
CONTESTANTS = {
    "auto": (Ours, [None]),
    "textbook LinUCB": (Textbook, [(1.0, 0.3), (20.0, 0.3)]),
    "Vowpal Wabbit": (VowpalWabbit, [1000, 10]),
    "MABWiser": (MABWiser, [(1.0, 0.3), (20.0, 0.3)]),
    "bayesianbandits": (BayesianBandits, [(100.0, 100.0), (1000.0, 50.0)]),
}
