"""Every constant of `auto`'s mixture, with its reason. They were chosen on the tuning seeds of `benchmarks/`."""

# The schedule

#: Experts are scored and refitted each time the rows have grown this much, so the work stays in proportion.
GROWTH = 1.12
#: Fewer new rows are not worth a review; with more, a long run would be slow to notice a change.
LEAST_STEP, MOST_STEP = 3, 2048
#: From this many rows a refit is long enough to feel, so each waits for a reward of its own.
STAGGER_FROM = 60
#: From this many rows a review is made on a copy, which is adopted so many rewards later. A service can then
#: work on it beside its decisions, and has a second for that at 250 rewards a second.
BACKGROUND_FROM, BACKGROUND_ROWS = 8192, 256
#: An expert without weight refits at the first growth, and one whose share is below LOST at the second.
BENCH_GROWTH, LOST_GROWTH, LOST = 1.5, 2.5, 0.02
#: Before this many rows, an expert that is behind has more likely not yet found its features than lost.
BENCH_FROM = 200
#: Where the sparse model leaves less than this share of the variance, the others refit at this growth.
SOLVED, SOLVED_GROWTH = 0.1, 3.0
#: An expert whose every fit is dear is left alone unless the sparse model leaves this share.
WORTH_A_SEARCH = 0.3
#: However far behind, an expert is refitted after this many rows.
LONGEST_REST = 16_384

# The weights

#: A smaller share does not repay the time of a forecast in every round.
LEAST_WEIGHT = 0.1
#: Experts improve as they learn, so an error from when there were 1/k of the rows counts k to the minus this.
MEMORY_POWER = 2.0
#: In nats: what each expert in a blend costs, and the head start of the linear one that suits the rewards.
EXPERT_COST, LINEAR_START = 1.0, 4.0
#: Once it is trusted that one arm wins each round, the non-linear experts that suppose so start this far ahead, and the
#: others as far behind.
MULTICLASS_START = 14.0
#: If one arm wins, another than the favourite pays at most what the favourite's probability leaves, plus the first of
#: these for the error in that. The test sets against it a rate which is higher by the second.
NON_GREEDY_SLACK, NON_GREEDY_EXCESS = 0.08, 0.25
#: The nats by which a multiclass problem is fully trusted, and ruled out; and a bound that lets either be undone.
TRUSTED, REFUTED, MOST_NATS = 5.0, 2.0, 8.0
#: The sparse model shares nothing among arms, so one with fewer rewards than this is left to the GLM.
YOUNG_ARM = 10
#: Under prices, a warm start that makes up this share of the rows leaves the classes alone in charge for a while.
HISTORY_SHARE = 0.25
#: The least say that an expert has in how much the experts disagree.
LEAST_SAY = 0.1

# Exploration

#: The share of `spike-slab`'s bonus for a seldom played arm. That bonus is spent where the arm costs least,
#: which is often where it is worst, so the rest is spent as a probability that ignores the context.
BONUS, CURIOSITY = 0.6, 20.0
#: Where one arm wins, every reward teaches every arm. From this weight on that, exploration relies on it.
TRUSTED_SHARE = 0.3
#: Optimism then keeps only this share of its width.
MULTICLASS_OPTIMISM = 0.3
#: The rows in which all known arms look poor are just those to try the others on. So the
#: share grows by this much for each arm, up to the second.
BONUS_AN_ARM, MOST_BONUS = 0.1, 2.0
#: Trees cannot tell where an arm has gone untried, so non-linear experts also explore as SquareCB does, at this greed.
#: It is greater for those that suppose one winner, which need only to put that to the test.
GREED, MULTICLASS_GREED = 3.0, 50.0
#: A probability's uncertainty is lopsided, so it is read this many deviations up the logistic curve.
UPPER_DEVIATIONS = 1.5

#: Under a budget, the share of the rewards' variance that a feature is worth if only a curve shows it to matter.
CURVE_WORTH = 0.1

# The hierarchical GLM

#: Arms × terms. Past it the last columns are left to the other experts.
MOST_EFFECTS = 1_000_000
#: The variance that each kind of term is first expected to explain, in logits or in the rewards' variance:
#: the intercept, names, features, products, products with names, and curves.
SHARED_VARIANCES = (100.0, 0.1, 0.2, 0.3, 0.005, 0.02)
OWN_VARIANCES = (1.0, 0.1, 0.3, 0.3, 0.02, 0.03)
#: How many well-measured effects it takes to move the variance of a kind, a group and a term. Groups move most
#: freely, since most features do not matter at all.
STRENGTHS = (3.0, 0.7, 5.0)
#: Each refit starts from the last, so a few steps keep up.
NEWTON_STEPS, GRADIENT_STEPS, VARIANCE_STEPS = 2, 8, 2
#: With this share of the rewards at their least value, whether there is a reward is modelled apart from how much.
FLOOR_SHARE = 0.25

# Non-linear experts

#: Fewer rows than these cannot show a curve, in all or for one arm.
FIRST_FIT, LEAST_ARM_ROWS = 24, 6
#: These bound the time of a refit: the arms that are fitted, the inputs, and rows × inputs.
MOST_ARMS, MOST_INPUTS, INPUT_CELLS = 64, 400, 1_200_000
#: A failure's win is shared as if this much probability lay evenly on all arms, so that each gets some.
UNKNOWN_WINNER = 0.6
#: Least squares blurs probabilities, so they are raised to whichever of these powers has forecast best.
SHARPENINGS = (1.0, 1.4, 2.0, 3.0)
#: Permutation importance tests this many features on this many new rows at each review, and keeps this share of
#: the earlier tests.
PERMUTED_FEATURES, PERMUTED_ROWS, PERMUTATION_MEMORY = 16, 128, 0.9
#: The log odds against a feature's mattering, before any evidence: most do not.
IRRELEVANCE = 4.0

# The forest

#: Sixteen trees were a little worse, and time grows with them.
TREES = 24
#: A split is the best of TRIES × √inputs, within a bound on time.
TRIES, MOST_TRIES = 1.5, 16
#: This share of the tries ignores what is known, so that a feature which matters only beside others is found.
BLIND_TRIES = 0.25
#: A node is drawn towards its parent by this many imagined rows for each unit of noise over signal.
SHRINKAGE = 2.0
#: It supposes at least this share of signal: a forest that is shrunk flat can never learn that it was wrong to be.
LEAST_SIGNAL = 0.15
#: About the most leaves that a tree may have, which bounds its time and the size of a saved agent.
MOST_LEAVES = 1500
#: Trees differ by more than their mean errs.
TREE_DEVIATION = 0.5

# The kernel machine

#: Centres cost their square in time. A fit gets some for each degree of freedom that the last one used.
FEWEST_CENTRES, CENTRES_A_FREEDOM, MOST_CENTRES = 100, 4, 400
#: A bound on arms × centres², which is the cost of a forecast's uncertainty.
CENTRE_CELLS = 160_000
#: No input's squared gradient counts as less than this share of the largest, so that it can come back.
LEAST_SLOPE = 1e-4
#: The metric mixes this many leading inputs, once there are MIXING_ROWS rows for each, and more under noise.
MIXED_INPUTS, MIXING_ROWS, MIXING_NOISE = 48, 3.0, 30.0
#: The rows at which gradients are taken.
GRADIENT_ROWS = 600

# The subspace process

#: A search on this many rows takes about a tenth of a second, and is made each time the rows have grown this much.
SEARCH_ROWS, SEARCH_GROWTH = 128, 1.2
#: The most rows that span its posterior.
DICTIONARY = 160

# Latent classes

#: A column is cut at up to COLUMN_CUTS of this many quantiles, and a feature keeps its best FEATURE_CUTS.
QUANTILES, COLUMN_CUTS, FEATURE_CUTS = 48, 4, 12
#: Fewer rows than these make no code, and no side of a split.
LEAST_CODE_ROWS = 3
#: The weight of a column's own rank among the targets by which it is cut.
EVEN_CUTS = 0.3
#: A cut may gain 1 + these × the logarithms of its rows and of its rivals, by luck. A stricter bar lost weak features.
LUCK_A_LOG_ROW, LUCK_A_LOG_CUT = 0.3, 0.8
#: A feature is modelled if its best cut's gain over that, plus RELEVANCE_SCORE × its relevance, passes 1; but only
#: the best CLASS_FEATURES, since each costs time at every step.
RELEVANCE_SCORE, CLASS_FEATURES = 4.0, 64
#: The best of many splits gains about this many times what one would by chance.
CHANCE_SPLIT = 4.0
#: About the most values that a refit takes, which bounds its time.
CLASS_CELLS = 150_000
#: The sets, and the most classes in each. Twice as many of either earned no more.
CLASS_SETS, MOST_CLASSES = 6, 48
#: Each round of splits tries this share of the features. It takes those that gain at least SPLIT_BAR of the tree's
#: best, so that a deep split can come before a poor shallow one; and none that gains less than chance would.
SPLIT_ROUNDS, SPLIT_SHARE, SPLIT_BAR, LEAST_GAIN = 8, 0.6, 0.2, 0.3
#: With no winner to tell, the arm that was played has this say in a split: it is what the experts have learned.
PLAYED_SAY = 0.3
#: More steps model the features better, but the rewards no better. A reward counts as REWARD_SAY features in them.
EM_STEPS, REWARD_SAY = 2, 2.0
#: As UNKNOWN_WINNER, but less, since a class does not learn its own guesses by heart.
UNSEEN_WINNER = 0.3
#: The imagined rows that hold a class's reward to the sparse model's. The evidence chooses among these.
CLASS_RIDGES = (1.0, 4.0, 16.0, 64.0, 1e6)
#: The nats by which the sparse model starts ahead in that choice, since the trees have seen the same rewards.
SPARSE_START = 3.0
#: A class's own plays understate what is unknown of an arm, since it was chosen for them.
CLASS_DEVIATION = 0.7

# Buying. Values and prices are in standard deviations of the reward.

#: With no reward per cost, a feature that takes the whole budget must still gain this, or luck would keep junk in
#: favour. Where the dearest takes a share of it, that share of this is the price of all of it.
WHOLE_BUDGET = 0.02
#: Arms within about this of the best count towards the soft maximum.
SOFTNESS = 0.5
#: With this much left to gain, the classes alone forecast, since no other expert has met such a round.
LARGE_GAIN = 0.1
#: Before it stops, it looks this many features ahead to a second one.
PAIRS = 2
#: A feature is due TRIAL_READS × (1 + rounds / TRIAL_ROUNDS)^¼ / (1 + features / TRIAL_FEATURES)^TRIAL_WIDTH reads:
#: early reads pay back longest, and among many features each is less likely to matter.
TRIAL_READS, TRIAL_ROUNDS, TRIAL_FEATURES, TRIAL_WIDTH = 350, 2000, 20, 0.75
#: What a read is worth to a feature that has just had its due.
TRIAL_WORTH = 0.005
#: A trial bids at most twice its price plus this, so that under a budget it takes only what known features leave.
TRIAL_BID = 0.0005
#: In this share of the rounds the least read may outbid them, or one that takes the whole budget might go untried.
BOLD_SHARE = 0.15
#: No feature gains much more than this, so a dearer one is not worth trying.
MOST_BID = 1.5
#: Trials are worth less where the reward is already sure, but no less than if this much were in doubt.
LEAST_DOUBT = 0.2
#: Each unit of variance that a feature seems to explain is worth this much learning, at first. A test that tells
#: the sick from the well must be bought for a while before it shows which treatment they need.
PROMISE = 3.0
#: Successes rarer than RARE call for more reads, as more arms do: as the root of how many times, up to a bound.
RARE, MOST_DIFFICULTY = 0.25, 32.0

#: Within one batch of rewards, the rows grow by this much between reviews; and past so many, only the last is made.
BATCH_GROWTH, SKIM_FROM = 1.5, 2000
#: Until then the GLM alone is refitted, each time that the rows have grown this much.
SKIM_GROWTH = 4
