"""Routing prompts between three language models, under a monthly bill. The prompts and the clock are made up."""

import datetime as dt
from unittest import mock

import numpy as np

import sparsebandits as sb

PRICES = {"small": 0.001, "medium": 0.004, "large": 0.015}  # dollars an answer
SKILLS = {"small": 0.0, "medium": 1.0, "large": 3.0}
TOPICS = {"greeting": -4.0, "summary": -2.5, "code": 1.0, "proof": 1.5}  # how hard each is

rng = np.random.default_rng(0)
agent = sb.Agent(PRICES.keys(), arm_costs=PRICES, spend=45, spend_period="month", seed=0)
answers = []

for day in range(30):
    midnight = dt.datetime(2030, 4, 1 + day, tzinfo=dt.UTC)
    for second in np.sort(rng.uniform(8 * 3600, 20 * 3600, 300 if midnight.weekday() < 5 else 100)).tolist():
        prompt = {"topic": str(rng.choice([*TOPICS])), "words": int(rng.integers(5, 400))}
        with mock.patch("time.time", return_value=midnight.timestamp() + second):  # leave this out in real life
            decision = agent.decide(prompt)
            # This stands for a user's thumb, up or down.
            is_good = SKILLS[decision.arm] + rng.logistic() > TOPICS[prompt["topic"]] + prompt["words"] / 400
            agent.reward(decision.id, is_good)
            spending = agent.spending()
        answers.append(is_good)
    if day % 7 == 6 or day == 29:
        print(
            f"April {day + 1}: ${spending.spent:.2f} of ${spending.allowed:.0f} spent; {np.mean(answers):.0%} were good"
        )
        answers.clear()

print(f"One more dollar would bring {spending.reward_per_cost:.0f} more good answers.")
print(agent.segments().select("rule", "share", "arm"))
