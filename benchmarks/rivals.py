"""Bandits that a practitioner could build from other libraries. Each takes ready vectors under a shared context."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial.distance import cdist


def play_in_batches(fit, matrix, payoffs, seed):
    """The arms played: each three times; then, refitting whenever the rows have grown by 5%, the next rows at once.

    `fit(rows, rewards)` takes a list for each arm, and returns a function from rows to rows × arms scores.
    """
    count, arms = payoffs.shape
    played = np.zeros(count, dtype=int)
    done = 3 * arms
    played[:done] = np.random.default_rng(seed).permutation(done) % arms
    while done < count:
        own = [np.flatnonzero(played[:done] == arm) for arm in range(arms)]
        scores = fit([matrix[rows] for rows in own], [payoffs[rows, arm] for arm, rows in enumerate(own)])
        plays = np.array([len(rows) for rows in own], dtype=float)
        for score in scores(matrix[done : max(int(done * 1.05), done + 1)]):
            fair = np.sqrt(np.maximum(np.log(done / (arms * plays)), 0) / plays)
            played[done] = (score + 0.3 * fair).argmax()
            plays[played[done]] += 1
            done += 1
    return played


def lightgbm(rows, rewards, trees=30, **changed):
    """Boosted trees for each arm."""
    import lightgbm

    settings = {"num_leaves": 12, "learning_rate": 0.15, "min_data_in_leaf": 3, "feature_fraction": 0.5}
    settings |= {"bagging_fraction": 0.8, "bagging_freq": 1, "min_data_in_bin": 1, "num_threads": 1, "verbose": -1}
    models = [
        lightgbm.train(settings | changed, lightgbm.Dataset(*own), trees) for own in zip(rows, rewards, strict=True)
    ]
    bonus = 0.5 / np.sqrt([len(y) for y in rewards])
    return lambda new: np.column_stack([model.predict(new, num_threads=1) for model in models]) + bonus


def forest(rows, rewards):
    """Twenty-four extremely randomised trees an arm, played optimistically."""
    from sklearn.ensemble import ExtraTreesRegressor

    forests = [
        ExtraTreesRegressor(24, max_features=0.4, min_samples_leaf=2, random_state=0).fit(x, y)
        for x, y in zip(rows, rewards, strict=True)
    ]
    bonus = 0.5 / np.sqrt([len(y) for y in rewards])

    def scores(new):
        new = new.astype(np.float32)
        votes = np.array([[tree.predict(new, check_input=False) for tree in trees] for trees in forests])
        return (votes.mean(axis=1) + 0.3 * votes.std(axis=1)).T + bonus

    return scores


class Kernel:
    """A Matérn-3/2 process an arm, under one diagonal metric that follows the fits' gradients.

    The scale and the noise are chosen by evidence on the most played arm's last 300 rows.
    """

    def __init__(self):
        self.metric = self.level = None

    def __call__(self, rows, rewards):
        rows, rewards = [x[-900:] for x in rows], [y[-900:] for y in rewards]
        if self.metric is None:
            self.metric, self.level = np.ones(rows[0].shape[1]), np.concatenate(rewards).mean()
        most = max(range(len(rows)), key=lambda arm: len(rows[arm]))
        metric = self.metric / np.sqrt((np.vstack(rows) * self.metric).var(axis=0).sum())
        distances, targets = cdist(*[rows[most][-300:] * metric] * 2), rewards[most][-300:] - self.level
        grid = [(scale, noise) for scale in (0.3, 0.8, 2) for noise in (0.02, 0.2, 2)]
        scale, noise = min(grid, key=lambda point: _surprise(point[0] * distances, point[1], targets))
        metric, fits, slopes = scale * metric, [], 1e-12
        for x, y in zip(rows, rewards, strict=True):
            points = x * metric
            apart = cdist(points, points)
            factor = cho_factor(_matern(apart) + noise * np.eye(len(y)), lower=True)
            dual = cho_solve(factor, y - self.level)
            fits.append((points, factor[0], dual, np.sqrt((dual @ (y - self.level) + 0.25) / (len(y) + 1))))
            pulls = np.exp(-apart) * dual
            slopes += (((pulls @ points - pulls.sum(axis=1)[:, None] * points) * metric) ** 2).sum(axis=0)
        if sum(map(len, rows)) > 50:
            self.metric = np.sqrt(np.sqrt(slopes / slopes.max()) + 1e-4)

        def scores(new):
            columns = []
            for points, root, dual, signal in fits:
                near = _matern(cdist(new * metric, points))
                known = (solve_triangular(root, near.T, lower=True) ** 2).sum(axis=0)
                columns.append(near @ dual + 0.6 * signal * np.sqrt(np.maximum(1 - known, 0)))
            return np.column_stack(columns)

        return scores


def _matern(distances):
    return (1 + distances) * np.exp(-distances)


def _surprise(distances, noise, targets):
    factor = cho_factor(_matern(distances) + noise * np.eye(len(targets)), lower=True)
    return len(targets) / 2 * np.log(targets @ cho_solve(factor, targets) + 1e-9) + np.log(factor[0].diagonal()).sum()


class Thompson:
    """Gaussian Thompson sampling that ignores the context, for standardised rewards."""

    def __init__(self, arms, seed):
        self.sums, self.plays, self.rng = np.zeros(arms), np.ones(arms), np.random.default_rng(seed)

    def play(self, given, rewards):
        arm = int(self.rng.normal(self.sums / self.plays, self.plays**-0.5).argmax())
        self.sums[arm] += rewards[arm]
        self.plays[arm] += 1
        return arm


class VowpalWabbitItems:
    """SquareCB over a user's and the items' raw values and their products, behind `Agent`'s two calls."""

    def __init__(self, seed):
        import vowpalwabbit

        self.model = vowpalwabbit.Workspace("--cb_explore_adf -q UA --squarecb --gamma_scale 1000 --quiet")
        self.rng = np.random.default_rng(seed)

    @staticmethod
    def text(record):
        pairs = (f"{name}={x}" if isinstance(x, str) else f"{name}:{x:.5g}" for name, x in record.items())
        return " ".join(pair.replace(" ", "_") for pair in pairs)

    def decide(self, context, arms):
        lines = [f"shared |U {self.text(context)}", *(f"|A {self.text({'name': n} | x)}" for n, x in arms.items())]
        chances = self.model.predict(lines)
        running = np.cumsum(chances)
        arm = int(running.searchsorted(self.rng.random() * running[-1]))
        return (lines, arm, chances[arm]), arm

    def reward(self, ticket, reward):
        lines, arm, chance = ticket
        lines[arm + 1] = f"0:{-reward}:{chance} {lines[arm + 1]}"
        self.model.learn(lines)
