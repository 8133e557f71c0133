"""The quality gate: this checkout against the last release, side by side on the same rounds.

It exits with 1 if, on any family of problems, this checkout is surely worse, and by more than the tolerance.
"""

from common import SEED, show

# isort: split
import argparse
import sys

import numpy as np
import quick
import releases
import trials

TOLERANCE = 0.005


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of: {', '.join(quick.FAMILIES)}")
    parser.add_argument("--against", default=releases.RELEASE, metavar="COMMIT")
    parser.add_argument("--policy", default="auto")
    parser.add_argument("--seeds", type=int, default=3, metavar="N")
    given = parser.parse_args()
    study = f"gate/{given.policy}-{given.against}-{releases.digest_of(quick.__file__, trials.__file__)}"
    seeds, has_failed = range(SEED, SEED + given.seeds), False
    show("", given.against, "now", "gain", "time over the release's", "")
    with releases.worker(releases.source_of(given.against)) as old, releases.worker(releases.source_of()) as new:
        for family in given.families or quick.FAMILIES:
            contestants = [quick.Contestant("old", old, given.policy), quick.Contestant("new", new, given.policy)]
            before, now = quick.measured(study, family, seeds, contestants)
            gain, margin = quick.difference(now[:, 0], before[:, 0])
            is_worse = gain < -max(margin, TOLERANCE)
            scores = (f"{runs[:, 0].mean():.3f}" for runs in (before, now))
            speed = f"{np.median(now[:, 1] / before[:, 1]):.2f}"
            show(family, *scores, f"{gain:+.3f} ± {margin:.3f}", speed, "WORSE" * int(is_worse))
            has_failed |= is_worse
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
