"""A weekly mailing. Purchases come back days later in a table, and nobody reports who did not buy."""

import numpy as np
import polars as pl

import sparsebandits as sb

rng = np.random.default_rng(0)
customers = pl.DataFrame({"age": rng.integers(18, 80, 5000), "plan": rng.choice(["student", "family"], 5000)})
agent = sb.Agent(["coupon", "newsletter", "nothing"], seed=0)
shop = pl.DataFrame(schema={"id": pl.String, "amount": pl.Float64, "day": pl.Float64})

for today in range(0, 56, 7):
    sent = customers.hstack(agent.decide_many(customers).frame())

    # This stands for the world: coupons work on students, and newsletters on families.
    suits = (pl.col("arm") == pl.col("plan").replace({"student": "coupon", "family": "newsletter"})).alias("suits")
    sent = sent.with_columns(suits, amount=rng.gamma(4, 10, 5000), day=today + rng.exponential(4, 5000))
    shop = shop.vstack(sent.filter(0.03 + 0.05 * suits > rng.random(5000)).select(shop.columns))

    purchases = shop.filter(pl.col("day").is_between(today, today + 7))  # some are from earlier mailings
    agent.reward_many(purchases["id"], purchases["amount"])
    print(f"Day {today + 7}: {len(purchases)} purchases, and {sent['suits'].mean():.0%} got what suits them")

print(agent.predict_many([{"age": 20, "plan": "student"}, {"age": 45, "plan": "family"}]))
