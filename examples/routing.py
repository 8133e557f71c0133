"""Routing prompts between three language models, under a monthly bill. The prompts and the clock are made up."""

import datetime as dt
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np

import sparsebandits as sb

PRICES = {"small": 0.001, "medium": 0.004, "large": 0.015}  # dollars an answer
SKILL = {"small": 0.0, "medium": 1.0, "large": 3.0}
DIFFICULTY = {"greeting": -4.0, "summary": -2.5, "code": 1.0, "proof": 1.5}

rng = np.random.default_rng(0)
agent = sb.Agent(list(PRICES), arm_costs=PRICES, spend=45, spend_period="month", seed=0)
spent, thumbs = [0.0], []

for day in range(1, 31):
    midnight = dt.datetime(2030, 4, day, tzinfo=dt.UTC)
    prompts = 300 if midnight.weekday() < 5 else 100
    for second in np.sort(rng.uniform(8 * 3600, 20 * 3600, prompts)):
        prompt = {"topic": rng.choice(list(DIFFICULTY)), "words": rng.integers(5, 400)}
        with mock.patch("time.time", return_value=midnight.timestamp() + float(second)):  # only in a simulation
            decision = agent.decide(prompt)
            # This stands for the user's thumb, up or down.
            thumbs.append(SKILL[decision.arm] + rng.logistic() > DIFFICULTY[prompt["topic"]] + prompt["words"] / 400)
            agent.reward(decision.id, thumbs[-1])
            spending = agent.spending()
    spent.append(spending.spent)

print(f"It spent ${spending.spent:.2f} of ${spending.allowed:.0f}.")
print(f"Of the last 2,000 answers, {np.mean(thumbs[-2000:]):.0%} were good.")
print(f"One more dollar would bring {spending.reward_per_cost:.0f} more good answers.")
for segment in agent.segments().iter_rows(named=True):
    print(f"Where {segment['rule']}, it mostly asks the {segment['arm']} model.")

plt.plot(spent, label="spent so far")
plt.axhline(spending.allowed, color="black", linestyle="--", label="the month's limit")
plt.gca().set(xlabel="day of the month", ylabel="dollars")
plt.legend(loc="lower right")
plt.savefig("routing.png")
