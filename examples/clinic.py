"""A protocol from 569 real biopsies (Wolberg, Street and Mangasarian 1995). The prices and the losses are made up."""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_breast_cancer

import sparsebandits as sb

biopsies = load_breast_cancer()
table = pl.DataFrame(biopsies.data, schema=biopsies.feature_names.tolist())
table = table.with_columns(diagnosis=biopsies.target_names[biopsies.target])

# All in dollars. A missed cancer is taken to be three times as bad as a needless referral.
loss = {"refer": {"malignant": 0, "benign": 1000}, "reassure": {"malignant": 3000, "benign": 0}}
costs = {name: 5 if name.startswith("mean") else 15 for name in biopsies.feature_names}

tree = sb.fit_tree(table, label="diagnosis", loss=loss, costs=costs, reward_per_cost=1, leaves=5)
print(tree)

patient, measured = table.row(100, named=True), []
action = tree.decide(read=lambda name: measured.append(name) or patient[name])
print(f"\nFor one patient it reads {measured}, and says: {action}.")

tree.save("clinic.json")
Path("clinic.svg").write_text(tree.flowchart(), encoding="utf-8")
