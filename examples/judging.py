"""Judging three policies on a log of another's decisions. The patients are real (Efron and others 2004)."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes

import sparsebandits as sb

diabetes, rng = load_diabetes(scaled=False), np.random.default_rng(0)
patients = pl.DataFrame(diabetes.data, schema=diabetes.feature_names)
needed = np.where(diabetes.target > 140, "specialist", "family doctor")

# This stands for last year's log. The old rule went by age, and chose at random for three patients in five.
usual = np.where(patients["age"] > 50, "specialist", "family doctor")
played = np.where(rng.random(442) < 0.6, rng.choice(["specialist", "family doctor"], 442), usual)
log = patients.with_columns(arm=played, probability=np.where(played == usual, 0.7, 0.3), reward=played == needed)


def by_weight(context, arms):
    return "specialist" if context["bmi"] > 26.5 else "family doctor"


evaluation = sb.evaluate(log, policies=["auto", by_weight, "fixed:specialist"])
print(evaluation)

shown = evaluation.estimates.filter(pl.col("estimator").is_in(["mean", "dr"]))
plt.hlines(shown["policy"], shown["low"], shown["high"])
plt.plot(shown["value"], shown["policy"], "o")
plt.xlabel("share of patients sent to the right doctor, with 95% intervals")
plt.savefig("judging.png", bbox_inches="tight")
