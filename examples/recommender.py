"""A page of three articles for each reader. The readers and their clicks are made up."""

import matplotlib.pyplot as plt
import numpy as np

import sparsebandits as sb

TOPICS = ["sport", "food", "travel", "science"]
SEEN = [1.0, 0.6, 0.35]  # how often each slot is looked at
rng = np.random.default_rng(0)
articles = {f"article {n}": {"topic": TOPICS[n % 4], "minutes": rng.integers(1, 15)} for n in range(20)}
agent, clicks = sb.Agent(seed=0), np.zeros(2000)

for visit in range(2000):
    if visit == 1000:  # new articles may come at any time
        articles["scoop"] = {"topic": "sport", "minutes": 1}
    reader = {"likes": rng.choice(TOPICS), "device": rng.choice(["phone", "laptop"])}
    for decision in agent.rank(reader, articles, top=3):
        # This stands for the reader, who prefers one topic, and short articles.
        article = articles[decision.arm]
        appeal = 0.05 + 0.4 * (article["topic"] == reader["likes"]) / (1 + article["minutes"] / 10)
        is_clicked = rng.random() < SEEN[decision.slot] * appeal
        agent.reward(decision.id, is_clicked)
        clicks[visit] += is_clicked

print(f"Clicks a page: {clicks[:100].mean():.2f} at first, and {clicks[-500:].mean():.2f} at the end.")
page = agent.rank({"likes": "sport", "device": "phone"}, articles, top=3)
print("For a reader who likes sport:", [(decision.arm, articles[decision.arm]["topic"]) for decision in page])
print("Relevance:", {name: round(value, 2) for name, value in agent.relevance().items()})

plt.plot(range(100, 2001, 100), clicks.reshape(20, 100).mean(axis=1), marker="o")
plt.gca().set(xlabel="visits so far", ylabel="clicks a page, over the last 100 visits", ylim=(0, None))
plt.savefig("recommender.png")
