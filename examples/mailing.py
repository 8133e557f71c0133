"""A weekly mailing. Purchases come back days later, and nobody reports who did not buy."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import sparsebandits as sb

rng = np.random.default_rng(0)
customers = pl.DataFrame({"customer": range(5000), "age": rng.integers(18, 80, 5000)})
customers = customers.with_columns(plan=rng.choice(["student", "family"], 5000))
agent = sb.Agent(["coupon", "newsletter", "nothing"], baseline="nothing", holdout=0.1, seed=0)
orders, suited = pl.DataFrame(schema={"id": pl.String, "amount": pl.Float64, "day": pl.Float64}), []

for today in range(0, 56, 7):
    sends = agent.decide_many(customers, unit="customer")
    sent = customers.hstack(sends.frame())

    # This stands for the world: coupons work on students, and newsletters on families.
    suits = (sent["arm"] == sent["plan"].replace({"student": "coupon", "family": "newsletter"})).to_numpy()
    sent = sent.with_columns(amount=rng.gamma(4, 10, 5000), day=today + rng.exponential(4, 5000))
    orders = orders.vstack(sent.filter(rng.random(5000) < 0.03 + 0.05 * suits).select(orders.columns))
    suited.append(100 * suits.mean())

    arrived = orders.filter(pl.col("day").is_between(today, today + 7))  # some are from earlier mailings
    agent.reward_many(arrived["id"], arrived["amount"])

print(f"In the last week, {suited[-1]:.0f}% got what suits them.")
print(agent.lift())
for segment in agent.segments().iter_rows(named=True):
    print(f"Where {segment['rule']}, it sends {segment['arm']}.")

plt.plot(range(1, 9), suited, marker="o")
plt.gca().set(xlabel="week", ylabel="customers who got what suits them (%)", ylim=(0, 100))
plt.savefig("mailing.png")
