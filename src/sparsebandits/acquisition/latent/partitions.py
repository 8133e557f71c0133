"""Random trees over coded features, many of them unread, whose leaves are where classes begin."""

import numpy as np
import scipy.sparse

from sparsebandits.acquisition.latent.codes import LEAST_CODE_ROWS, Codes
from sparsebandits.acquisition.latent.outcomes import CLASS_SETS
from sparsebandits.core.types import Indices, Mask, Matrix, Random, Vector

# The best of many splits gains about this many times what one would by chance.
_CHANCE_SPLIT = 4.0
# Each round of splits tries this share of the features. It takes those that gain at least _SPLIT_BAR of the tree's
# best, so that a deep split can come before a poor shallow one; and none that gains less than chance would.
_SPLIT_ROUNDS, _SPLIT_SHARE, _SPLIT_BAR, _LEAST_GAIN = 8, 0.6, 0.2, 0.3
# With no winner to tell, the arm that was played has this say in a split: it is what the experts have learned.
_PLAYED_SAY = 0.3


class Partitions:
    """Trees that tell the rows' `groups` apart or, if there are `rewards`, mostly the rewards within each group.

    A split asks whether a code is at most some slot's, or is that slot's. It is judged on the rows that read its
    feature. Any other row takes a side by chance, as the rows of its group did (after Quinlan 1993).
    """

    def __init__(self, codes: Codes, coded: Indices, groups: Indices, rewards: Vector | None, rng: Random) -> None:
        self.codes, self.coded, self.marks = codes, coded, codes.marks(coded)
        self.groups, self.rewards, self.rng = groups, rewards, rng
        self.owners = np.arange(len(codes.features)).repeat(codes.sizes)
        #: The tree of each leaf, and trees × rows of leaves.
        self.trees = np.arange(CLASS_SETS)
        self.leaves: Indices = self.trees[:, None].repeat(len(groups), axis=1)

    def grow(self, size: int) -> None:
        """Split the best leaves until a tree has about `size`. With no rewards, a leaf counts once for each group."""
        everyone, kinds = np.arange(len(self.groups)), self.groups.max() + 1
        for _ in range(_SPLIT_ROUNDS):
            gains, splits, shares = self._best_splits()
            cells = np.bincount((self.leaves * kinds + self.groups).ravel(), minlength=shares.size).reshape(
                shares.shape
            )
            held = (cells >= LEAST_CODE_ROWS).sum(axis=1) if self.rewards is None else np.ones(len(gains))
            is_split = self._worth_splitting(gains, held, size)
            if not is_split.any():
                return
            is_exact, slots = np.divmod(splits[self.leaves], len(self.owners))
            seen, cut = self.coded[everyone, self.owners[slots]], slots - self.codes.starts[self.owners[slots]]
            by_chance = self.rng.random(seen.shape) < shares[self.leaves, self.groups]
            goes = is_split[self.leaves] & np.where(seen < 0, by_chance, np.where(is_exact, seen == cut, seen <= cut))
            self.leaves = np.where(goes, (len(self.trees) + is_split.cumsum() - 1)[self.leaves], self.leaves)
            self.trees = np.append(self.trees, self.trees[is_split])

    def _best_splits(self) -> tuple[Vector, Indices, Matrix]:
        """For each leaf: the gain, the split, and the share of each group that goes left."""
        left, read = self._sums(np.ones(len(self.groups)))
        lefts, reads = left.sum(axis=1, keepdims=True), read.sum(axis=1, keepdims=True)
        gains = _fall(left, read, lefts, reads)
        if self.rewards is not None:
            gains = _PLAYED_SAY * gains + _fall(*self._sums(self.rewards), left, read)
        draws = self.rng.random((len(gains), len(self.codes.features)))[:, np.tile(self.owners, 2)]
        gains *= (draws < _SPLIT_SHARE) * (1 + draws)  # so that the trees differ
        gains *= np.minimum(lefts, reads - lefts)[:, 0] >= LEAST_CODE_ROWS
        everyone, best = np.arange(len(gains)), gains.argmax(axis=1)
        left, read, lefts, reads = (part[everyone, :, best] for part in (left, read, lefts, reads))
        # A few rows that read the feature steer all that did not, so groups differ only by what is beyond chance.
        common, by_chance = lefts / np.maximum(reads, 1), 1 - ((read / np.maximum(reads, 1)) ** 2).sum(axis=1)
        sure = np.maximum(1 - _CHANCE_SPLIT * by_chance / (_fall(left, read, lefts, reads) + 1e-9), 0)
        return gains[everyone, best], best, common + sure[:, None] * (left - common * read) / (read + 0.5)

    def _sums(self, values: Vector) -> tuple[Matrix, Matrix]:
        """Leaves × groups × splits: the values' sums on the left, and over all the rows that read the feature."""
        kinds, count, starts = self.groups.max() + 1, len(values), self.codes.starts[self.owners]
        places = (self.leaves * kinds + self.groups).ravel(), np.arange(self.leaves.size) % count
        cells = scipy.sparse.csr_array((np.resize(values, self.leaves.size), places), (len(self.trees) * kinds, count))
        exact = (cells.astype(np.float32) @ self.marks).toarray().reshape(len(self.trees), kinds, -1)
        running = exact.cumsum(axis=2)
        up_to = running - (running - exact)[..., starts]
        return np.dstack([up_to, exact]), np.tile(up_to[..., starts + self.codes.sizes[self.owners] - 1], 2)

    def _worth_splitting(self, gains: Vector, held: Vector, size: int) -> Mask:
        """The best leaves of each tree, while it has room. A child is taken to hold three quarters of the groups."""
        chosen = np.zeros(len(gains), dtype=bool)
        for tree in range(CLASS_SETS):
            own = np.flatnonzero(self.trees == tree)
            own = own[np.argsort(-gains[own], kind="stable")]
            bar = max(_SPLIT_BAR * gains[own[0]], _LEAST_GAIN)
            chosen[own] = (held[own].sum() + held[own].cumsum() / 2 <= size) & (gains[own] > bar)
        return chosen


def _fall(left: Matrix, whole: Matrix, lefts: Matrix, wholes: Matrix) -> Matrix:
    """The fall in squared error, summed over groups, when `left` of the sums go with `lefts` of the rows."""
    found: Matrix = ((left * wholes - whole * lefts) ** 2 / np.maximum(lefts * (wholes - lefts) * wholes, 1)).sum(1)
    return found
